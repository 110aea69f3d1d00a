"""Runs commands in a sandbox, and signals them."""

import hmac
import re
import signal
import uuid
from dataclasses import dataclass, field

from django.db import transaction
from django.utils import timezone

from common.callers import require_caller
from common.encryption import encrypt
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from common.quantities import is_never, parse_seconds
from hypervisor.protocol.messages import CommandSpec
from sandboxes.commands.forced_ends import confirm, withdraw
from sandboxes.commands.masking import shown_line
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.commands.queue import must_wait
from sandboxes.commands.variables import check_strings, variables_for
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_TIMEOUT_SECONDS = 30 * 86400
LOGIN_SHELL = ["/bin/bash", "--login"]

_TERMINAL_VARIABLES = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}


@dataclass(frozen=True)
class Invocation:
    """What to run, and how. `command` is a shell line or an exact argv."""

    command: str | list[str]
    cwd: str = "/workspace"
    user: str = "root"
    env: dict[str, str] = field(default_factory=dict)
    timeout: str | float | None = None
    stdin: bool = False
    foreground: bool = False
    terminal: tuple[int, int] | None = None
    connect: tuple[str, int] | None = None
    private: bool = False
    # True for a terminal that a page can find again after a reload.
    in_browser: bool = False
    # The text to list in place of one of Sandglass's own scripts.
    shown_as: str = ""
    masks_output: bool = False
    # If True, the output goes only to the SSH client, and is not kept.
    over_ssh: bool = False

    @property
    def kind(self) -> Command.Kind:
        if self.in_browser:
            return Command.Kind.TERMINAL
        return Command.Kind.PRIVATE if self.private or self.terminal or self.connect else Command.Kind.COMMAND

    @property
    def action(self) -> str:
        if self.terminal:
            return "terminal.open"
        return "port.connect" if self.connect else "command.run"

    def line(self, variables: dict[str, str]) -> str:
        if self.connect:
            return shown_line("connect to {}:{}".format(*self.connect), {})
        return shown_line(self.shown_as or self.command, variables)

    def digest(self, key: str) -> str:
        request = (self.command, self.cwd, self.user, sorted(self.env.items()), self.timeout, self.connect)
        return hmac.new(key.encode(), ascii(request).encode(), "sha256").hexdigest()


def run_command(
    *, actor: Actor, sandbox: Sandbox, invocation: Invocation, idempotency_key: str = ""
) -> Command:
    """Returns once the command has started or is queued. Repeating an idempotency key returns the same command."""
    actor.require(Ability.USE_SANDBOXES)
    key = ascii((actor.user.pk, idempotency_key))
    spec = _build_spec(sandbox, uuid.uuid5(sandbox.id, key) if idempotency_key else uuid.uuid4(), invocation)

    earlier = sandbox.commands.filter(id=spec.id).first() if idempotency_key else None
    digest = invocation.digest(key) if idempotency_key else ""
    command = earlier or _insert(actor, ready_for_use(actor, sandbox), spec, invocation, digest)
    if command.request_digest not in ("", digest):
        raise ApiError(
            "conflict", "That key was used for a different command.", api_advice="Use a new Idempotency-Key."
        )
    # The caller's sandbox already has its host loaded. A socket's event loop could not load the host later.
    command.sandbox = sandbox
    return _send(sandbox, command, spec, is_new=earlier is None)


def run_own_command(sandbox: Sandbox, purpose: str, invocation: Invocation) -> Command:
    """Runs one of Sandglass's own commands for the sandbox's creator.

    The command skips the queue. For each `purpose`, it is started only once in a run.
    """
    assert sandbox.run_id
    spec = _build_spec(sandbox, uuid.uuid5(sandbox.run_id, purpose), invocation)
    if command := sandbox.commands.filter(id=spec.id).first():
        return _send(sandbox, command, spec, is_new=False)
    return _send(sandbox, _add(sandbox, spec, invocation, creator_email=sandbox.creator_email), spec)


def _send(sandbox: Sandbox, command: Command, spec: CommandSpec, *, is_new: bool = True) -> Command:
    if command.is_finished:
        return command

    spec.queued = command.state == Command.State.QUEUED
    try:
        with call_host(sandbox.host) as host:
            host.start_command(command.run_id, spec)
        if command.creator_id:
            require_caller()
    except ApiError as error:
        # After one of these errors, the command may have reached the guest after all.
        if is_new and error.code not in ("host_unreachable", "guest_error", "unavailable"):
            command.delete()
        elif command.creator_id:
            withdraw(command)
        raise
    finally:
        if command.kind == Command.Kind.COMMAND and is_new:
            notify_pages(sandbox.workspace_id)
    if command.request_digest:
        confirm(command)
    return command


def signal_command(*, actor: Actor, command: Command, name: str | int = "KILL") -> Command:
    """Sends a signal. SIGKILL also ends all of the command's descendants, and the call waits until they are gone."""
    actor.require(Ability.USE_SANDBOXES)
    number = _signal_number(name)
    if command.is_finished:
        return command

    line = command.line[:500]
    audit(actor, "command.signal", command.sandbox, command=str(command.id), signal=number, line=line)
    with call_host(command.sandbox.host) as host:
        host.signal_command(command.sandbox_id, command.id, number)
        report = host.command(
            command.sandbox_id, command.id, wait_seconds=10 if number == signal.SIGKILL else 0
        )
    return record_outcome(command, report)


@transaction.atomic
def _insert(
    actor: Actor, sandbox: Sandbox, spec: CommandSpec, invocation: Invocation, digest: str
) -> Command:
    command = _add(
        sandbox,
        spec,
        invocation,
        queued=invocation.kind == Command.Kind.COMMAND and must_wait(sandbox.workspace_id),
        creator=actor.user,
        creator_email=actor.user.email,
        token_id=actor.token and actor.token.id,
        request_digest=digest,
    )
    if invocation.foreground or not invocation.private:
        audit(actor, invocation.action, sandbox, command=str(spec.id), line=command.line[:500])
    return command


def _add(
    sandbox: Sandbox, spec: CommandSpec, invocation: Invocation, *, queued: bool = False, **origin: object
) -> Command:
    assert sandbox.run_id
    command = Command(
        workspace_id=sandbox.workspace_id,
        id=spec.id,
        sandbox=sandbox,
        run_id=sandbox.run_id,
        line=invocation.line(spec.env),
        kind=invocation.kind,
        is_over_ssh=invocation.over_ssh,
        state=Command.State.QUEUED if queued else Command.State.RUNNING,
        encrypted_spec=encrypt(spec.model_dump() | {"id": str(spec.id)}) if queued else "",
        started_at=None if queued else timezone.now(),
        **origin,
    )
    # A duplicate of this request may be inserting the same row. The host starts the command once for both.
    Command.objects.bulk_create([command], ignore_conflicts=True)
    return command


def _build_spec(sandbox: Sandbox, command_id: uuid.UUID, invocation: Invocation) -> CommandSpec:
    line = ["connect"] if invocation.connect else invocation.command
    if not (line.strip() if isinstance(line, str) else line and line[0]):
        raise ApiError(
            "invalid",
            "The command is empty. Give a shell line, or a program and its arguments.",
            field="command",
        )

    argv = ["/bin/bash", "-c", "--", line] if isinstance(line, str) else line
    variables = variables_for(sandbox, (_TERMINAL_VARIABLES if invocation.terminal else {}) | invocation.env)
    check_strings([*argv, invocation.cwd, invocation.user, *(invocation.connect or ())[:1]], variables)

    timeout = None if is_never(invocation.timeout) else invocation.timeout
    if timeout is not None:
        timeout = parse_seconds(timeout, field="timeout", least=0.001, most=MAX_TIMEOUT_SECONDS)
    return CommandSpec(
        id=command_id,
        argv=argv,
        cwd=invocation.cwd,
        user=invocation.user,
        env=variables,
        timeout_seconds=timeout,
        stdin=invocation.stdin,
        foreground=invocation.foreground,
        terminal=invocation.terminal
        and (min(invocation.terminal[0], 1000), min(invocation.terminal[1], 1000)),
        connect=invocation.connect,
        private=invocation.kind != Command.Kind.COMMAND or invocation.over_ssh,
        resumable=not invocation.over_ssh,
        # Sandglass's own scripts skip the user's profile, since they rely on the image's programs.
        uses_profile=not (invocation.private or invocation.shown_as),
        masks_output=invocation.masks_output,
    )


def _signal_number(name: str | int) -> int:
    text = str(name).strip().upper()
    if re.fullmatch(r"[0-9]{1,2}", text) and 1 <= int(text) <= 64:
        return int(text)
    if known := signal.Signals.__members__.get(f"SIG{text.removeprefix('SIG')}"):
        return known.value
    raise ApiError(
        "invalid", f"{quoted(name)} is not a signal. Use a name like TERM, INT or KILL, or 1 to 64."
    )
