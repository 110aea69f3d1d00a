"""The WebSocket that starts commands and carries their input and output. docs/api.md describes the protocol.

A socket serves one command at a time, and any number in turn. Once a command is attached, messages pass between the
client and the host unchanged, so flow control works from end to end.
"""

import asyncio
import json
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from common.errors import ApiError, describe_errors
from hypervisor.client.host import HostSocket
from hypervisor.protocol.messages import CommandReport
from sandboxes.access import find_sandbox
from sandboxes.commands.access import find_command
from sandboxes.commands.actions import LOGIN_SHELL, Invocation, run_command
from sandboxes.commands.api import NewCommand
from sandboxes.commands.forced_ends import end_now
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.commands.output import require_output
from sandboxes.commands.schemas import CommandSchema
from sandboxes.hosts.client import as_api_error, client_for
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.api import Body
from workspaces.web.sockets import WorkspaceSocket, in_thread, parse_message


class Opening(Body):
    """A message that starts something. Sending it again with the same key reattaches to what it started."""

    sandbox: str
    idempotency_key: str = Field("", max_length=255)
    offset: int = Field(0, ge=0, lt=2**63)


class Start(Opening, NewCommand):
    type: Literal["start"]
    stdin: bool = False


class OpenTerminal(Opening):
    type: Literal["terminal"]
    rows: int = Field(24, ge=1)
    columns: int = Field(80, ge=1)
    user: str = "root"


class Connect(Opening):
    type: Literal["connect"]
    port: int = Field(ge=1, le=65535)


class Attach(Body):
    type: Literal["attach"]
    sandbox: str
    command: str
    offset: int = Field(0, gt=-(2**63), lt=2**63)
    follow: bool = True


Request = Start | OpenTerminal | Connect | Attach

_OPENING = TypeAdapter[Request](Annotated[Request, Field(discriminator="type")])
_RELAYED = ("ack", "stdin_end", "signal", "resize")


class CommandSocket(WorkspaceSocket):
    _host: HostSocket | None = None
    _relay: asyncio.Task[None] | None = None

    async def received(self, message: str | bytes) -> None:
        if isinstance(message, bytes) or (payload := parse_message(message)).get("type") in _RELAYED:
            # Messages that arrive after the command has ended are dropped.
            if self._host:
                await self._host.send_if_open(message)
            return

        try:
            opening = _OPENING.validate_python(payload)
        except ValidationError as error:
            raise ApiError(
                "invalid", describe_errors({**e, "loc": e["loc"][1:]} for e in error.errors())
            ) from None

        await self.closed()
        actor, self._command = await in_thread(self._find_or_start, opening)
        await self._attach(self._command, opening)
        self.guard(actor, partial(self._actor_in, self._command.sandbox))

    async def revoked(self, error: ApiError) -> None:
        """Ends a terminal or a connection, unless its user has only signed out. A plain command keeps running."""
        has_signed_out = error.code == "unauthorized" and self.is_from_a_browser
        command = self._command
        await super().revoked(error)
        if command.kind != Command.Kind.COMMAND and not has_signed_out:
            await in_thread(end_now, command.id)

    async def closed(self) -> None:
        if self._relay:
            self._relay.cancel()
            await asyncio.wait([self._relay])

    def _actor_in(self, sandbox: Sandbox) -> Actor:
        find_sandbox(actor := self.find_actor(), str(sandbox.id))
        return actor

    def _find_or_start(self, opening: Request) -> tuple[Actor, Command]:
        actor = self.admit()
        sandbox = find_sandbox(actor, opening.sandbox)
        if isinstance(opening, Attach):
            require_output(command := find_command(sandbox, opening.command, actor))
            return actor, command

        invocation = _invocation(opening, in_browser=actor.token is None)
        return actor, run_command(
            actor=actor, sandbox=sandbox, invocation=invocation, idempotency_key=opening.idempotency_key
        )

    async def _attach(self, command: Command, opening: Request) -> None:
        foreground = not isinstance(opening, Attach) or command.kind != Command.Kind.COMMAND
        follow = not isinstance(opening, Attach) or opening.follow
        with as_api_error():
            self._host = await client_for(command.sandbox.host).stream(
                command.sandbox_id, command.id, offset=opening.offset, foreground=foreground, follow=follow
            )
        await self.send_json({"type": "attached", "command": _command_json(command)})
        self._relay = self.in_background(self._relay_from(self._host, command, opening.offset))

    async def _relay_from(self, host: HostSocket, command: Command, offset: int) -> None:
        try:
            async for message in host.until_closed():
                if isinstance(message, bytes):
                    await self.send(bytes_data=message)
                    continue

                notice = json.loads(message)
                if notice.get("code") == "not_found" and command.is_finished:
                    await self._end_without_output(command, offset)
                    return
                if notice["type"] == "end":
                    # Record the end first, so that a client that is told of it also finds it in the API.
                    await in_thread(
                        self._record_end, command, CommandReport.model_validate(notice["command"])
                    )
                    notice["command"] = _command_json(command)
                await self.send_json(notice)
                if notice["type"] in ("end", "error"):
                    return
            raise ApiError("host_unreachable", "The sandbox's host went away. Attach again to carry on.")
        finally:
            self._host = None
            self.release_guard()
            host.transport.abort()

    def _record_end(self, command: Command, report: CommandReport) -> None:
        """Records the outcome. If the sweep ended a terminal for lost access before the guard did, this reports why."""
        record_outcome(command, report)
        if command.kind != Command.Kind.COMMAND:
            command.refresh_from_db(fields=["end_at"])
            if command.end_at:
                self._actor_in(command.sandbox).require(Ability.USE_SANDBOXES)

    async def _end_without_output(self, command: Command, offset: int) -> None:
        """Reports the end of a command so old that its host has deleted the output."""
        end = command.output_bytes or 0
        if (start := offset if offset >= 0 else max(end + offset, 0)) < end:
            await self.send_json({"type": "gap", "from": start, "to": end})
        await self.send_json({"type": "end", "command": _command_json(command)})


def _invocation(opening: Start | OpenTerminal | Connect, *, in_browser: bool) -> Invocation:
    if isinstance(opening, OpenTerminal):
        size = (opening.rows, opening.columns)
        return Invocation(
            LOGIN_SHELL, user=opening.user, terminal=size, foreground=True, in_browser=in_browser
        )
    if isinstance(opening, Connect):
        return Invocation("", connect=("localhost", opening.port), foreground=True)
    return Invocation(
        **{name: getattr(opening, name) for name in NewCommand.model_fields},
        stdin=opening.stdin,
        foreground=True,
    )


def _command_json(command: Command) -> dict[str, Any]:
    return CommandSchema.of(command).model_dump(mode="json")
