"""The WebSocket that carries streams. docs/sockets.md describes its protocol.

A socket serves one stream at a time, and any number in turn. The client's acknowledgements are passed on, so flow
control works from end to end.
"""

import asyncio
import contextlib
import struct
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from channels.exceptions import StopConsumer

from common.errors import ApiError
from common.threads import at_once_or_in_thread, in_thread
from hypervisor.agent.frames import MAX_CHUNK, Frame, Kind
from sandboxes.commands.invocations import terminal_size
from sandboxes.files.uploads import Upload
from sandboxes.hosts.streams import SandboxStream, run_action
from sandboxes.streams.openings import Opening, parse_opening
from sandboxes.terminals.actions import TerminalStream
from sandboxes.terminals.shares import SharedTerminalStream
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.sockets import WorkspaceSocket, parse_message

# The header of each binary message: 0 for input, 1 for stdout or 2 for stderr, and then the offset.
HEADER = struct.Struct(">BQ")

NORMAL_CLOSURE = 1000

_ABOUT_THE_STREAM = ("ack", "stdin_end", "signal", "resize", "close")


class StreamSocket(WorkspaceSocket):
    _stream: SandboxStream | None = None
    _relay: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Callable[[], Awaitable[dict[str, Any]]], send: Any) -> None:
        """The base class makes a task for each message, to wait for a channel layer too. This socket has none."""
        self.scope, self.base_send = scope, send
        with contextlib.suppress(StopConsumer):
            try:
                while True:
                    await self.dispatch(await receive())
            finally:
                await self.closed()

    @property
    def _has_ended(self) -> bool:
        return self._stream is not None and self._stream.result is not None

    async def received(self, message: str | bytes) -> None:
        payload = message if isinstance(message, bytes) else parse_message(message)
        if isinstance(payload, dict) and payload.get("type") not in _ABOUT_THE_STREAM:
            await self._open(parse_opening(payload))
        # Messages that arrive after their stream has failed are dropped.
        elif stream := self._stream:
            try:
                await (
                    _write(stream, payload) if isinstance(payload, bytes) else self._control(stream, payload)
                )
            except ApiError:
                self._leave(for_good=False)
                raise

    async def revoked(self, error: ApiError) -> None:
        """Ends the stream, unless its user has only signed out. A listed command keeps running."""
        has_signed_out = error.code == "unauthorized" and self.is_from_a_browser
        self._leave(for_good=bool(self._stream and self._stream.ends_with_access and not has_signed_out))
        await super().revoked(error)

    async def disconnect(self, code: int) -> None:
        # A client that closes the socket properly after the end has no need to resume.
        self._leave(for_good=code == NORMAL_CLOSURE and self._has_ended)

    async def closed(self) -> None:
        self._leave(for_good=False)

    async def _open(self, opening: Opening) -> None:
        # A client that opens the next stream has seen the end of the last.
        self._leave(for_good=self._has_ended)
        actor = await self.admit()
        sandbox = await at_once_or_in_thread(opening.find_sandbox, actor)
        stream = await run_action(opening.open, actor, sandbox, needs=opening.needs)

        await stream.connect()
        self._stream, self._relay = stream, self.in_background(self._relay_from(opening, stream))
        self.guard(actor, partial(self._actor_of, opening, stream))

    def _actor_of(self, opening: Opening, stream: SandboxStream) -> Actor:
        opening.check_again(actor := self.find_actor(), stream)
        return actor

    def _leave(self, *, for_good: bool) -> None:
        self.release_guard()
        if self._relay and self._relay is not asyncio.current_task():
            self._relay.cancel()
        if self._stream:
            self._stream.close(for_good=for_good)
        self._stream = self._relay = None

    async def _control(self, stream: SandboxStream, message: dict[str, Any]) -> None:
        match message:
            case {"type": "ack", "offset": int(offset)}:
                stream.channel.acknowledge(offset)
            case {"type": "stdin_end", "offset": int(offset)} if 0 <= offset < 2**62:
                stream.end_input(offset)
            # Without the size, a resumed upload could not tell its whole content from a part.
            case {"type": "stdin_end"} if "offset" not in message and not isinstance(stream, Upload):
                stream.end_input()
            case {"type": "signal", "signal": int(number)} if 1 <= number <= 64:
                stream.channel.send_signal(number)
            case {"type": "resize", "rows": int(rows), "columns": int(columns)}:
                stream.channel.resize(*terminal_size(rows, columns))
            case {"type": "close"}:
                self._leave(for_good=True)
            case _:
                raise ApiError("invalid", "That message is not understood here. See the WebSocket protocol.")

    async def _relay_from(self, opening: Opening, stream: SandboxStream) -> None:
        try:
            await stream.opened()
            await self.send_json({"type": "attached", **stream.describe()})
            if isinstance(stream, TerminalStream | SharedTerminalStream):
                await self.send_json(
                    {"type": "ready", **{key: stream.facts.get(key) for key in ("output", "input")}}
                )

            offset = stream.start
            while frame := await stream.receive():
                await self._pass_on(frame, offset)
                offset = offset if frame.kind == Kind.STDIN_ACK else frame.offset + len(frame.payload)

            if isinstance(stream, TerminalStream):
                # The sweep may have closed the terminal for lost access before the guard noticed. Then say so.
                (await in_thread(self._actor_of, opening, stream)).require(Ability.USE_SANDBOXES)
        except Exception:
            self._leave(for_good=False)
            raise
        self.release_guard()
        await self.send_json({"type": "end", **stream.describe()})

    async def _pass_on(self, frame: Frame, offset: int) -> None:
        if frame.kind == Kind.STDIN_ACK:
            await self.send_json({"type": "stdin_ack", "offset": frame.offset})
        elif frame.kind == Kind.GAP:
            await self.send_json({"type": "gap", "from": offset, "to": frame.offset})
        elif frame.kind == Kind.OUTPUT_END:
            await self.send_json({"type": "output_end"})
        else:
            header = HEADER.pack(1 if frame.kind == Kind.STDOUT else 2, frame.offset)
            await self.send(bytes_data=header + frame.payload)


async def _write(stream: SandboxStream, message: bytes) -> None:
    if HEADER.size < len(message) <= HEADER.size + MAX_CHUNK:
        number, offset = HEADER.unpack_from(message)
        if number == 0 and offset < 2**62:
            await stream.channel.write_at(offset, message[HEADER.size :])
            return
    raise ApiError("invalid", f"Input is a zero byte, an 8-byte offset and 1 to {MAX_CHUNK} bytes.")
