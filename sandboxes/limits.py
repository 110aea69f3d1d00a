"""The operator's limits on one workspace."""

from typing import TypedDict, Unpack

from django.db import transaction

from common.errors import ApiError
from sandboxes.models import WorkspacePolicy
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator
from workspaces.models import Workspace

MAX_LIMIT = 100_000_000

_COLUMNS = {
    "sandboxes": "max_running",
    "commands": "max_commands",
    "frozen_gib": "max_frozen_gib",
    "storage_gib": "storage_quota_gib",
}


class Limits(TypedDict, total=False):
    """None restores the installation's default limit. Storage has no default limit."""

    sandboxes: int | None
    commands: int | None
    frozen_gib: int | None
    storage_gib: int | None


@transaction.atomic
def set_limits(*, operator: Operator, workspace: Workspace, **limits: Unpack[Limits]) -> WorkspacePolicy:
    """Changes only the limits that are given. Sandboxes and commands that are already running continue."""
    changes = {_COLUMNS[name]: value for name, value in limits.items()}
    if any(isinstance(value, int) and not 0 <= value <= MAX_LIMIT for value in changes.values()):
        raise ApiError("invalid", f"A limit is from 0 to {MAX_LIMIT:,}.")

    if changes:
        WorkspacePolicy.objects.filter(pk=workspace.id).update(**changes)
        audit_operator(operator, workspace, "workspace.limits", workspace, **changes)
    return WorkspacePolicy.objects.get(pk=workspace.id)
