"""How much a workspace may store."""

from collections.abc import Mapping

from billing.metering import meters
from billing.spending import Payer, hiding_figures_from
from common.errors import ApiError
from sandboxes.models import WorkspacePolicy
from workspaces.auth.actors import Actor

MAX_OF_A_KIND = 1000


def check_limits_for(actor: Actor, kind: str, count: int, labels: Mapping[str, str]) -> None:
    """Checks that another drive or snapshot may be created. `count` is how many of that kind exist."""
    if count >= MAX_OF_A_KIND:
        raise ApiError("no_capacity", f"A workspace has at most {MAX_OF_A_KIND:,} {kind}s. Delete one first.")
    check_quota(WorkspacePolicy.objects.get(pk=actor.workspace.id))
    with hiding_figures_from(actor):
        meters.require_credit(Payer(actor.workspace.id, actor.token_id, actor.user.email, labels))


def check_quota(workspace_policy: WorkspacePolicy) -> None:
    """Blocks only new storage. Existing data stays and existing sandboxes still start, so users can free space."""
    quota = workspace_policy.storage_quota_gib
    if quota is not None and meters.stored_bytes(workspace_policy.pk) > quota * 2**30:
        message = (
            f"{workspace_policy.workspace} stores more than its quota of {quota:,} GiB. "
            "Delete a drive, a snapshot or a persistent sandbox, or ask the operator for more."
        )
        raise ApiError("no_capacity", message)
