"""Shows a terminal to a colleague, to watch or to type in."""

from django.db import transaction
from django.db.models import F, Q, QuerySet

from common.errors import ApiError
from common.names import as_id
from common.notifications import notify_pages
from hypervisor.agent.frames import TERMINAL_WINDOW
from sandboxes.access import may_control, sandboxes_still_usable
from sandboxes.commands.streams import UnlistedStream
from sandboxes.locks import locked
from sandboxes.models import Sandbox, State
from sandboxes.sharing.actions import members_named
from sandboxes.terminals.access import find_terminal
from sandboxes.terminals.models import TerminalShare
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import Ability

MAX_COLLEAGUES = 20


class SharedTerminalStream(UnlistedStream):
    def __init__(self, actor: Actor, share: TerminalShare) -> None:
        arguments = {"shown": share.terminal_id.hex, "may_type": share.may_type}
        line = f"terminal of {share.owner}"
        super().__init__(
            actor, share.sandbox, "mirror", line, arguments=arguments, window=TERMINAL_WINDOW, grace_seconds=0
        )


def visible_shares(actor: Actor) -> QuerySet[TerminalShare]:
    """Those that the actor gives or is given. An agent's token reaches only those in its own sandboxes."""
    actor.require(Ability.USE_SANDBOXES)
    live = TerminalShare.objects.filter(
        Q(owner=actor.user) | Q(colleague=actor.user),
        Q(sandbox__state=State.RUNNING) | Q(sandbox__pause__isnull=False),
        sandbox__workspace=actor.workspace,
        sandbox__run=F("run_id"),
    )
    shares = live.filter(sandbox__token=actor.agent_token) if actor.agent_token else live
    return shares.select_related("sandbox", "owner", "colleague")


def find_share(actor: Actor, reference: str) -> TerminalShare:
    shares = visible_shares(actor)
    if (share_id := as_id(reference)) and (share := shares.filter(id=share_id).first()):
        return share
    raise ApiError("not_found", "That terminal has ended, or is not shared with you any more.")


def share_terminal(
    *, actor: Actor, sandbox: Sandbox, terminal: str, person: str, may_type: bool
) -> TerminalShare:
    """Sharing again changes `may_type`. Only someone who could share the sandbox can choose a person without it."""
    actor.require(Ability.USE_SANDBOXES)
    found = find_terminal(actor, sandbox, terminal)
    if not found or found.state != "running":
        raise ApiError("not_found", f"You have no such terminal in {sandbox}.")
    if len(people := members_named(actor, [person], field="person")) != 1 or people[0] == actor.user:
        raise ApiError("invalid", "Give the address of one colleague.", field="person")
    colleague = people[0]

    with locked(sandbox.id):
        has_sandbox = sandboxes_still_usable(colleague, actor.workspace, None).filter(id=sandbox.id).exists()
        if not (has_sandbox or may_control(actor, sandbox)):
            message = f"{colleague} may not use {sandbox}. Its creator or an admin can change that."
            raise ApiError("forbidden", message, field="person")
        if (
            sandbox.terminal_shares.filter(terminal_id=found.id).exclude(colleague=colleague).count()
            >= MAX_COLLEAGUES
        ):
            raise ApiError("conflict", f"A terminal can be shared with at most {MAX_COLLEAGUES} people.")

        details = {"run_id": sandbox.run_id, "owner": actor.user, "may_type": may_type}
        share, _ = sandbox.terminal_shares.update_or_create(
            terminal_id=found.id, colleague=colleague, defaults=details
        )
        _announce(actor, "terminal.share", share)
    return share


@transaction.atomic
def end_share(*, actor: Actor, share: TerminalShare) -> TerminalShare:
    """Either of the two can end it."""
    actor.require(Ability.USE_SANDBOXES)
    if TerminalShare.objects.filter(id=share.id).delete()[0]:
        _announce(actor, "terminal.unshare", share)
    return share


def join_terminal(*, actor: Actor, share: TerminalShare) -> SharedTerminalStream:
    actor.require(Ability.USE_SANDBOXES)
    if share.sandbox.has_pause:
        raise ApiError(
            "unavailable", "The terminal's sandbox is paused. The terminal goes on once it resumes."
        )
    details = {"command": str(share.terminal_id), "opened_by": share.owner.email, "may_type": share.may_type}
    audit(actor, "terminal.join", share.sandbox, **details)
    return SharedTerminalStream(actor, share)


def _announce(actor: Actor, action: str, share: TerminalShare) -> None:
    audit(
        actor,
        action,
        share.sandbox,
        command=str(share.terminal_id),
        person=share.colleague.email,
        may_type=share.may_type,
    )
    announce_revocation()
    notify_pages(actor.workspace.id)
