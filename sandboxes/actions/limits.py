"""The operator's limits on one workspace."""

from django.db import transaction

from sandboxes.models import Rules
from workspaces.actors import Operator
from workspaces.audit import audit_operator
from workspaces.models import Workspace
from workspaces.refusals import Refusal

MAX_LIMIT = 100_000_000


@transaction.atomic
def set_limits(
    *,
    operator: Operator,
    workspace: Workspace,
    sandboxes: int | None,
    commands: int | None,
    storage_gib: int | None = None,
) -> Rules:
    """None leaves a limit as it is. What is running already goes on."""
    changes = {
        name: value
        for name, value in {
            "max_running": sandboxes,
            "max_commands": commands,
            "storage_quota_gib": storage_gib,
        }.items()
        if value is not None
    }
    if not all(0 <= value <= MAX_LIMIT for value in changes.values()):
        raise Refusal("invalid", f"A limit is from 0 to {MAX_LIMIT:,}.")

    if changes:
        Rules.objects.filter(pk=workspace.id).update(**changes)
        audit_operator(operator, workspace, "workspace.limits", workspace, **changes)
    return Rules.objects.get(pk=workspace.id)
