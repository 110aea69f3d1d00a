"""One command's output and input over the WebSocket, resumed by offset whenever the connection is lost."""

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
# Well within the smallest window, which is a terminal's.
ACKNOWLEDGED_BYTES = 32 * 1024
# As long as a host waits for a foreground client to come back.
RESUME_SECONDS = 60

HEADER = struct.Struct(">BQ")


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Gap(NamedTuple):
    """Output that had left the host's log before this reader came to it."""

    missing_bytes: int


class CommandStream:
    """`opening` is a `start` or `attach` message. `command` is kept as the portal last described it."""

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

        self._unconfirmed: deque[tuple[int, bytes]] = deque()
        self._input_ended = False
        self._orders: deque[dict[str, Any]] = deque()
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()

    def send_signal(self, number: int) -> None:
        """For a foreground command. It is delivered as soon as there is a connection."""
        self.order(type="signal", signal=number)

    def order(self, **message: Any) -> None:
        self._orders.append(message)
        self._has_news.set()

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
                        contextlib.aclosing(self._converse(socket)) as events,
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

    async def _converse(self, socket: "ClientConnection") -> AsyncGenerator[Output | Gap, None]:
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

                notice = notice_of(message)
                if notice["type"] == "stdin_ack":
                    self._confirm_input(notice["offset"])
                elif notice["type"] == "gap":
                    self._offset = notice["to"]
                    yield Gap(notice["to"] - notice["from"])
                elif notice["type"] == "end":
                    self._command.update(notice["command"])
                    return
        finally:
            sender.cancel()
            await asyncio.gather(sender, return_exceptions=True)

    async def _attach(self, socket: "ClientConnection") -> None:
        """A `start` that is sent again carries the same key, and so returns to the same command."""
        self._command.update((await exchange(socket, self._opening | {"offset": self._offset}))["command"])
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
                    while self._unconfirmed and end + len(chunk) - self._unconfirmed[0][0] > WINDOW_BYTES:
                        self._has_room.clear()
                        await self._has_room.wait()
                    self._unconfirmed.append((end, chunk))
                    end += len(chunk)
                    self._has_news.set()
            self._input_ended = True
            self._has_news.set()
        except Exception:
            # The command must not take half of its input for the whole.
            self.send_signal(9)
            raise

    def _confirm_input(self, offset: int) -> None:
        while self._unconfirmed and self._unconfirmed[0][0] + len(self._unconfirmed[0][1]) <= offset:
            self._unconfirmed.popleft()
        self._has_room.set()

    async def _send_input(self, socket: "ClientConnection") -> None:
        """On a new connection it begins again with whatever was not confirmed."""
        sent, said_end = 0, False
        while True:
            self._has_news.clear()
            if self._orders:
                await socket.send(json.dumps(self._orders[0]))
                self._orders.popleft()
            elif piece := next((piece for piece in self._unconfirmed if piece[0] >= sent), None):
                sent = piece[0] + len(piece[1])
                await socket.send(HEADER.pack(0, piece[0]) + piece[1])
            elif self._input_ended and not said_end:
                said_end = True
                await socket.send(json.dumps({"type": "stdin_end"}))
            else:
                await self._has_news.wait()


async def exchange(socket: "ClientConnection", message: dict[str, Any]) -> dict[str, Any]:
    """Sends a message and returns the answer."""
    from websockets.exceptions import ConnectionClosed

    # A portal that refuses the token says why and closes, maybe before this is sent.
    with contextlib.suppress(ConnectionClosed):
        await socket.send(json.dumps(message))
    return notice_of(await socket.recv())


def notice_of(message: str | bytes) -> dict[str, Any]:
    notice: dict[str, Any] = json.loads(message)
    if notice["type"] == "error":
        raise error_from(notice)
    return notice
