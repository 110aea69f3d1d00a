"""Creates workspaces."""

from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal

from common.advisory_locks import lock_until_commit
from common.errors import ApiError, quoted
from common.names import clean_name
from workspaces.audit.log import audit, audit_operator
from workspaces.auth.actors import Operator, find_actor
from workspaces.models import Membership, Role, User, Workspace

MAX_FOUNDED = 20

# Sent inside the transaction that creates a workspace, with `workspace` and `free_credit`.
workspace_created = Signal()


def existing_workspace(name: str) -> Workspace | None:
    return Workspace.objects.filter(Q(name=name) | Q(former_names__name=name)).first()


def claim_name(name: str) -> None:
    """Keeps others from taking the name until the transaction ends. Two tables hold names, so no constraint can."""
    lock_until_commit(f"workspace name {name}")
    if existing_workspace(name):
        raise ApiError(
            "conflict", f"There is already a workspace named {name}, or there once was.", field="name"
        )


def workspace_named(name: str) -> Workspace:
    """Finds a workspace for the operator, who needs no role in it."""
    if workspace := existing_workspace(clean_name(name)):
        return workspace
    raise ApiError("not_found", f"There is no workspace named {quoted(name)}.")


@transaction.atomic
def create_workspace(*, name: str, owner: User, operator: Operator) -> Workspace:
    """Creates a workspace for the operator. The workspace gets the installation's allowance and welcome credit."""
    workspace = _insert(name, owner, free_credit=True)
    audit_operator(operator, workspace, "workspace.create", workspace, owner=owner.email)
    return workspace


@transaction.atomic
def create_own_workspace(*, name: str, founder: User, address: str | None) -> Workspace:
    """Creates a user's own workspace. It has no credit, unless it is the first workspace of someone who signed up."""
    founder = User.objects.select_for_update(no_key=True).get(pk=founder.pk)
    if Workspace.objects.filter(founder=founder).count() >= MAX_FOUNDED:
        raise ApiError(
            "conflict", f"You have created {MAX_FOUNDED} workspaces. Ask the operator for another."
        )

    workspace = _insert(name, founder, free_credit=founder.is_owed_free_credit, founder=founder)
    User.objects.filter(pk=founder.pk).update(is_owed_free_credit=False)
    audit(find_actor(founder, workspace.name, address=address), "workspace.create", workspace)
    return workspace


def _insert(name: str, owner: User, *, free_credit: bool, founder: User | None = None) -> Workspace:
    claim_name(name := clean_name(name))
    workspace = Workspace.objects.create(name=name, founder=founder)
    Membership.objects.create(workspace=workspace, user=owner, role=Role.OWNER)
    workspace_created.send(Workspace, workspace=workspace, free_credit=free_credit)
    return workspace
