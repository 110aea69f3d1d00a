"""Streams one command's output and input over a WebSocket, and resumes from an offset after a lost connection."""

import asyncio
import contextlib
import json
import struct
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sandglass.errors import RateLimited, TooLarge, Unavailable, error_from
from sandglass.transport.connection import MAX_MESSAGE_BYTES, Connection, Retries

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

CHUNK_BYTES = 256 * 1024
WINDOW_BYTES = 1024 * 1024
# Output is acknowledged after this many bytes. That is well within the smallest flow-control window, a terminal's.
ACKNOWLEDGED_BYTES = 32 * 1024
# A host waits this long for a foreground client to reconnect.
RESUME_SECONDS = 60

HEADER = struct.Struct(">BQ")


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Gap(NamedTuple):
    """Output that the host had already dropped from its log when this reader asked for it."""

    missing_bytes: int


class CommandStream:
    """`opening` is the first message, such as `start` or `attach`. `command` is updated from the portal's replies."""

    def __init__(
        self,
        connection: Connection,
        opening: dict[str, Any],
        command: dict[str, Any],
        stdin: AsyncIterator[bytes] | None = None,
    ) -> None:
        self._connection = connection
        self._opening = opening
        self._command = command
        self._stdin = stdin
        self._offset = self._acknowledged = opening.get("offset", 0)
        self._retries = Retries()

        self._pending_input: deque[tuple[int, bytes]] = deque()
        self._input_ended = False
        self._control_messages: deque[dict[str, Any]] = deque()
        self._has_data_to_send = asyncio.Event()
        self._window_has_space = asyncio.Event()

    def send_signal(self, number: int) -> None:
        """Queues a signal for a foreground command. The signal is sent as soon as there is a connection."""
        self.send_control(type="signal", signal=number)

    def send_control(self, **message: Any) -> None:
        self._control_messages.append(message)
        self._has_data_to_send.set()

    async def events(self) -> AsyncGenerator[Output | Gap, None]:
        if len(json.dumps(self._opening)) > MAX_MESSAGE_BYTES:
            raise TooLarge(
                "The command and its variables are over 1 MiB. Send large data on its standard input."
            )

        reader = asyncio.create_task(self._read_input())
        try:
            while True:
                try:
                    async with (
                        self._connection.socket("/stream") as socket,
                        contextlib.aclosing(self._run_on(socket)) as events,
                    ):
                        async for event in events:
                            yield event
                    break
                except (Unavailable, RateLimited) as error:
                    await self._retries.wait_or_raise(error)
            if reader.done():
                reader.result()
        finally:
            reader.cancel()

    async def _run_on(self, socket: "ClientConnection") -> AsyncGenerator[Output | Gap, None]:
        await self._attach(socket)
        sender = asyncio.create_task(self._send_input(socket))
        try:
            while True:
                message = await socket.recv()
                if isinstance(message, bytes):
                    number, offset = HEADER.unpack_from(message)
                    self._offset = offset + len(message) - HEADER.size
                    yield Output("stdout" if number == 1 else "stderr", message[HEADER.size :])
                    await self._acknowledge(socket)
                    continue

                control = _parse_message(message)
                if control["type"] == "stdin_ack":
                    self._drop_acknowledged_input(control["offset"])
                elif control["type"] == "gap":
                    self._offset = control["to"]
                    yield Gap(control["to"] - control["from"])
                elif control["type"] == "end":
                    self._command.update(control["command"])
                    return
        finally:
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)

    async def _attach(self, socket: "ClientConnection") -> None:
        """A repeated `start` has the same idempotency key, so it attaches to the command that is already running."""
        self._command.update((await _exchange(socket, self._opening | {"offset": self._offset}))["command"])
        self._retries = Retries(RESUME_SECONDS)
        self._acknowledged = self._offset

    async def _acknowledge(self, socket: "ClientConnection") -> None:
        if self._offset - self._acknowledged >= ACKNOWLEDGED_BYTES:
            self._acknowledged = self._offset
            await socket.send(json.dumps({"type": "ack", "offset": self._offset}))

    async def _read_input(self) -> None:
        if self._stdin is None:
            return

        end = 0
        try:
            async for data in self._stdin:
                for start in range(0, len(data), CHUNK_BYTES):
                    chunk = data[start : start + CHUNK_BYTES]
                    while self._pending_input and end + len(chunk) - self._pending_input[0][0] > WINDOW_BYTES:
                        self._window_has_space.clear()
                        await self._window_has_space.wait()
                    self._pending_input.append((end, chunk))
                    end += len(chunk)
                    self._has_data_to_send.set()
            self._input_ended = True
            self._has_data_to_send.set()
        except Exception:
            # Kills the command, so that it cannot mistake a part of its input for all of it.
            self.send_signal(9)
            raise

    def _drop_acknowledged_input(self, offset: int) -> None:
        while self._pending_input and self._pending_input[0][0] + len(self._pending_input[0][1]) <= offset:
            self._pending_input.popleft()
        self._window_has_space.set()

    async def _send_input(self, socket: "ClientConnection") -> None:
        """Sends control messages and input. A new connection sends the unacknowledged input again."""
        sent, sent_end = 0, False
        while True:
            self._has_data_to_send.clear()
            if self._control_messages:
                await socket.send(json.dumps(self._control_messages[0]))
                self._control_messages.popleft()
            elif unsent := next((entry for entry in self._pending_input if entry[0] >= sent), None):
                offset, chunk = unsent
                sent = offset + len(chunk)
                await socket.send(HEADER.pack(0, offset) + chunk)
            elif self._input_ended and not sent_end:
                sent_end = True
                await socket.send(json.dumps({"type": "stdin_end"}))
            else:
                await self._has_data_to_send.wait()


async def _exchange(socket: "ClientConnection", message: dict[str, Any]) -> dict[str, Any]:
    """Sends a message and returns the reply."""
    from websockets.exceptions import ConnectionClosed

    # A portal that refuses the token sends an error and closes, possibly before this message is sent.
    with contextlib.suppress(ConnectionClosed):
        await socket.send(json.dumps(message))
    return _parse_message(await socket.recv())


def _parse_message(message: str | bytes) -> dict[str, Any]:
    control: dict[str, Any] = json.loads(message)
    if control["type"] == "error":
        raise error_from(control)
    return control
