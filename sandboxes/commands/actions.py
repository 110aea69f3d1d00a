"""Runs commands in a sandbox, feeds them and signals them."""

import signal
import uuid
from typing import Any

from common.callers import require_caller
from common.errors import ApiError
from hypervisor.agent.frames import WINDOW
from sandboxes.commands.forced_ends import confirm
from sandboxes.commands.invocations import Invocation, signal_number, terminal_size
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.commands.registration import Registered, register, register_own
from sandboxes.commands.streams import CommandStream, ForegroundStream, LogStream, UnlistedStream
from sandboxes.hosts.client import call_host
from sandboxes.hosts.streams import call_guest
from sandboxes.lifecycle.actions import paused_error, ready_for_use
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_ADDED_INPUT_BYTES = 512 * 1024


def run_command(
    *, actor: Actor, sandbox: Sandbox, invocation: Invocation, idempotency_key: str = ""
) -> Command:
    """Starts or queues a background command. Repeating an idempotency key returns the same command."""
    return _send(register(actor, sandbox, invocation, idempotency_key))


def run_own_command(sandbox: Sandbox, purpose: str, invocation: Invocation) -> Command:
    """Runs one of Sandglass's own commands for the sandbox's creator. A boot starts it only once for each `purpose`."""
    return _send(register_own(sandbox, purpose, invocation))


def open_command(
    *,
    actor: Actor,
    sandbox: Sandbox,
    invocation: Invocation,
    idempotency_key: str = "",
    offset: int = 0,
    window: int = WINDOW,
) -> CommandStream:
    """Returns the stream that starts a command in the foreground, or that resumes it if the key is repeated."""
    registered = register(actor, sandbox, invocation, idempotency_key)
    if registered.command.is_finished:
        return LogStream(registered.command, offset=offset, window=window)
    return ForegroundStream(registered, offset=offset, window=window)


def open_process(
    *, actor: Actor, sandbox: Sandbox, invocation: Invocation, is_audited: bool = True
) -> UnlistedStream:
    """Returns the stream of a program that is not listed, and that is hung up on when its stream closes."""
    spec = invocation.spec(sandbox, uuid.uuid4())
    sandbox, line = ready_for_use(actor, sandbox), invocation.line(spec.env)
    if is_audited:
        audit(actor, "command.run", sandbox, command=str(spec.id), line=line[:500])
    return UnlistedStream(actor, sandbox, "process", line, id=spec.id, command=spec)


def add_input(
    *, actor: Actor, command: Command, data: bytes, is_last: bool, idempotency_key: str = ""
) -> None:
    """Adds to the input of a background command. The audit row has the input's size, and never its content."""
    if len(data) > MAX_ADDED_INPUT_BYTES:
        raise ApiError("too_large", f"Send at most {MAX_ADDED_INPUT_BYTES // 1024} KiB of input at a time.")
    _require_running(actor, command)
    audit(
        actor,
        "command.input",
        command.sandbox,
        command=str(command.id),
        line=command.line[:500],
        size=len(data),
    )
    key = idempotency_key and ascii((actor.user.pk, idempotency_key))
    _call_about(command, "add_input", data, key=key, end=is_last)


def resize_command(*, actor: Actor, command: Command, rows: int, columns: int) -> None:
    """Changes nothing for a command that has no terminal."""
    rows, columns = terminal_size(rows, columns)
    _require_running(actor, command)
    _call_about(command, "resize", b"", rows=rows, columns=columns)


def signal_command(*, actor: Actor, command: Command, name: str | int = "KILL") -> Command:
    """Sends a signal. SIGKILL also ends all of the command's descendants, and the call waits until they are gone."""
    actor.require(Ability.USE_SANDBOXES)
    number = signal_number(name)
    if command.is_finished:
        return command
    if command.is_paused:
        raise paused_error(command.sandbox)

    line = command.line[:500]
    audit(actor, "command.signal", command.sandbox, command=str(command.id), signal=number, line=line)
    with call_host(command.sandbox.host) as host:
        host.signal_command(command.sandbox_id, command.id, number)
        report = host.command(
            command.sandbox_id, command.id, wait_seconds=10 if number == signal.SIGKILL else 0
        )
    return record_outcome(command, report)


def _send(registered: Registered) -> Command:
    command = registered.command
    if command.is_finished:
        return command

    try:
        with call_host(command.sandbox.host) as host:
            host.start_command(command.run_id, registered.spec)
        if command.creator_id:
            require_caller()
    except ApiError as error:
        registered.undo(error)
        raise
    if command.request_digest:
        confirm(command)
    return command


def _require_running(actor: Actor, command: Command) -> None:
    actor.require(Ability.USE_SANDBOXES)
    if command.state == Command.State.QUEUED:
        raise ApiError("conflict", "The command is queued. Try again once it runs.")
    if command.is_finished:
        raise ApiError("conflict", "The command has ended.")
    if command.is_paused:
        raise paused_error(command.sandbox)


def _call_about(command: Command, operation: str, data: bytes, **arguments: Any) -> None:
    try:
        call_guest(
            command.sandbox, operation, data=data, run_id=command.run_id, id=command.id, arguments=arguments
        )
    except ApiError as error:
        if error.code not in ("not_found", "not_running"):
            raise
        raise ApiError("conflict", "The command has ended.") from None
