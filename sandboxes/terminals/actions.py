"""Opens terminals, attaches to them again, and closes them."""

from typing import Any

from django.utils import timezone

from common.errors import ApiError
from hypervisor.agent.frames import TERMINAL_WINDOW
from hypervisor.protocol.messages import TerminalReport
from sandboxes.commands.invocations import Invocation, signal_number
from sandboxes.commands.models import Command
from sandboxes.commands.streams import UnlistedStream
from sandboxes.hosts.client import call_host
from sandboxes.hosts.streams import stream_id
from sandboxes.lifecycle.actions import paused_error, ready_for_use
from sandboxes.models import Sandbox
from sandboxes.terminals.access import Origin, Owner, find_terminal
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# How long a terminal waits for its client to return. An SSH client never does.
GRACE_SECONDS = 900


class TerminalStream(UnlistedStream):
    def __init__(self, actor: Actor, sandbox: Sandbox, owner: Owner, **options: Any) -> None:
        grace_seconds = 0 if owner.origin == "ssh" else GRACE_SECONDS
        options |= {"window": TERMINAL_WINDOW, "grace_seconds": grace_seconds}
        super().__init__(
            actor, sandbox, "terminal", owner.line, owner=owner.model_dump(mode="json"), **options
        )
        self.command.created_at = owner.opened_at


def open_terminal(
    *, actor: Actor, sandbox: Sandbox, invocation: Invocation, idempotency_key: str = "", offset: int = 0
) -> TerminalStream:
    """Repeating an idempotency key attaches to the same terminal."""
    actor.require(Ability.USE_SANDBOXES)
    spec = invocation.spec(sandbox, stream_id(actor, sandbox, "terminal", idempotency_key))
    spec.private = True
    if idempotency_key and (earlier := find_terminal(actor, sandbox, spec.id)):
        return attach_terminal(actor=actor, sandbox=sandbox, terminal=earlier, offset=offset)
    if offset:
        raise ApiError("not_found", "That terminal has ended.")

    sandbox = ready_for_use(actor, sandbox)
    origin: Origin = "ssh" if invocation.over_ssh else "token" if actor.token else "browser"
    owner = Owner(
        user_id=actor.user.pk,
        email=actor.user.email,
        token_id=actor.token_id,
        origin=origin,
        opened_at=timezone.now(),
        line=invocation.line(spec.env)[:500],
    )
    audit(actor, "terminal.open", sandbox, command=str(spec.id), line=owner.line)
    return TerminalStream(actor, sandbox, owner, id=spec.id, command=spec)


def attach_terminal(
    *, actor: Actor, sandbox: Sandbox, terminal: TerminalReport, offset: int
) -> TerminalStream:
    """Takes the terminal over from any client that has it now."""
    actor.require(Ability.USE_SANDBOXES)
    owner = Owner.model_validate(terminal.owner)
    if owner.origin == "ssh":
        raise ApiError("not_found", "That terminal was opened over SSH, and only its SSH client can use it.")
    if terminal.state == "running" and sandbox.has_pause:
        # A client that has only lost its connection does not wake the sandbox, and keeps trying.
        if offset > 0:
            raise ApiError(
                "unavailable", f"The sandbox {sandbox} is paused. The terminal goes on once it resumes."
            )
        sandbox = ready_for_use(actor, sandbox)
    return TerminalStream(actor, sandbox, owner, id=terminal.id, offset=offset)


def signal_terminal(*, actor: Actor, sandbox: Sandbox, terminal: TerminalReport, name: str | int) -> Command:
    """SIGHUP closes the terminal. Returns the terminal as an unsaved command, which is how the API shows it."""
    actor.require(Ability.USE_SANDBOXES)
    number, owner = signal_number(name), Owner.model_validate(terminal.owner)
    if terminal.state == "running" and sandbox.has_pause:
        raise paused_error(sandbox)
    if terminal.state == "running":
        audit(actor, "command.signal", sandbox, command=str(terminal.id), signal=number, line=owner.line)
        with call_host(sandbox.host) as host:
            host.signal_terminal(sandbox.id, terminal.id, number)

    outcome = terminal.model_dump(include={"id", "state", "exit_code"})
    return Command(
        sandbox=sandbox, line=owner.line, creator_email=owner.email, created_at=owner.opened_at, **outcome
    )
