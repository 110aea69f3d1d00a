"""Sets who may use a sandbox, and lets a member ask for a stopped sandbox to be started."""

from collections.abc import Sequence
from typing import Literal

from common.errors import ApiError, quoted
from common.notifications import notify_pages
from sandboxes.access import require_control
from sandboxes.locks import locked
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import ROLES_WITH, Ability
from workspaces.models import User


def set_access(
    *,
    actor: Actor,
    sandbox: Sandbox,
    only: Sequence[str] | Literal["everyone"] | None = None,
    start_on_connect: bool | None = None,
) -> Sandbox:
    """None leaves a setting unchanged. Owners, admins and a developer who created it always have access."""
    require_control(actor, sandbox)
    if hasattr(sandbox, "task"):
        raise ApiError("conflict", "A task's sandbox holds its secrets, and stays closed to members.")

    users = [] if only is None or only == "everyone" else members_named(actor, only)
    with locked(sandbox.id) as sandbox:
        sharing = sandbox.sharing
        changes: dict[str, object] = {}
        if only is not None:
            sharing.is_restricted = only != "everyone"
            sharing.members.set(users)
            changes["only"] = [user.email for user in users] if sharing.is_restricted else only
        if only is not None and sharing.is_restricted:
            sandbox.terminal_shares.exclude(colleague__in=users).exclude(
                colleague__email=sandbox.creator_email
            ).delete()
        if start_on_connect is not None:
            changes["start_on_connect"] = sharing.start_on_connect = start_on_connect

        sharing.save(update_fields=["is_restricted", "start_on_connect"])
        announce_revocation()
        audit(actor, "sandbox.access", sandbox, **changes)
        notify_pages(sandbox.workspace_id)
    return sandbox


def ask_to_start(*, actor: Actor, sandbox: Sandbox) -> Sandbox:
    """Records a request to start. Admins see the request on their pages until the sandbox has started."""
    actor.require(Ability.USE_SANDBOXES)
    with locked(sandbox.id) as sandbox:
        if sandbox.state not in (State.PAUSED, State.STOPPED, State.FAILED):
            raise ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}, and not stopped.")
        sandbox.sharing.start_asked_by = actor.user.email
        sandbox.sharing.save(update_fields=["start_asked_by"])
        audit(actor, "sandbox.ask_to_start", sandbox)
        notify_pages(sandbox.workspace_id)
    return sandbox


def members_named(
    actor: Actor, addresses: Sequence[str], *, skips_unknown: bool = False, field: str = "only"
) -> list[User]:
    if not (wanted := set(" ".join(addresses).replace(",", " ").lower().split())):
        return []

    memberships = actor.workspace.memberships.filter(
        role__in=ROLES_WITH[Ability.USE_SANDBOXES]
    ).select_related("user")
    users = {membership.user.email: membership.user for membership in memberships}
    if (unknown := wanted - users.keys()) and not skips_unknown:
        message = f"{quoted(min(unknown))} is not an owner, admin, developer or member of {actor.workspace}."
        raise ApiError("invalid", message, field=field)
    return [users[address] for address in sorted(wanted - unknown)]
