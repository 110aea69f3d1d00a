"""Carries one stream's output and input over a WebSocket, and resumes from an offset after a lost connection."""

import asyncio
import contextlib
import functools
import json
import struct
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sandglass.errors import RateLimited, SandglassError, TooLarge, Unavailable, error_from
from sandglass.transport.connection import MAX_MESSAGE_BYTES, Connection, Retries

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

CHUNK_BYTES = 256 * 1024
WINDOW_BYTES = 1024 * 1024
LARGE_WINDOW_BYTES = 4 * 1024 * 1024
TERMINAL_WINDOW_BYTES = 128 * 1024
# A host waits this long for a client to reconnect.
RESUME_SECONDS = 60

HEADER = struct.Struct(">BQ")

# These are of no use once their reader has left. A command or a terminal carries on without its reader.
_TIED_TO_READER = ("connect", "download", "upload", "watch")
_CLOSE = json.dumps({"type": "close"})


class Output(NamedTuple):
    stream: Literal["stdout", "stderr"]
    data: bytes


class Gap(NamedTuple):
    """Output that the host had already dropped from its log when this reader asked for it."""

    missing_bytes: int


class Stream:
    """`opening` is the first message, such as `start` or `download`."""

    def __init__(
        self, connection: Connection, opening: dict[str, Any], stdin: AsyncIterator[bytes] | None = None
    ) -> None:
        # This is called with each `attached`, `output_end` and `end` message.
        self.on_notice: Callable[[dict[str, Any]], object] = lambda notice: None
        self._connection = connection
        self._opening = opening
        self._stdin = stdin
        self._offset = self._acknowledged = opening.get("offset", 0)
        self._retries = Retries()

        if opening["type"] in ("start", "attach"):
            self._opening = opening | {"window": LARGE_WINDOW_BYTES}
        self._input_window = LARGE_WINDOW_BYTES if opening["type"] == "upload" else WINDOW_BYTES
        self._acknowledged_bytes = _output_window(opening) // 2

        self._pending_input: deque[tuple[int, bytes]] = deque()
        self._input_size: int | None = None
        self._input_error: Exception | None = None
        self._control_messages: deque[dict[str, Any]] = deque()
        self._has_data_to_send = asyncio.Event()
        self._window_has_space = asyncio.Event()

    @property
    def ends_on_any_signal(self) -> bool:
        return self._opening["type"] in ("connect", "join")

    def send_signal(self, number: int) -> None:
        """Queues a signal. The signal is sent as soon as there is a connection."""
        self.send_control(type="signal", signal=number)

    def send_control(self, **message: Any) -> None:
        self._control_messages.append(message)
        self._has_data_to_send.set()

    async def events(self) -> AsyncGenerator[Output | Gap, None]:
        if len(json.dumps(self._opening)) > MAX_MESSAGE_BYTES:
            raise TooLarge(
                "The command and its variables are over 1 MiB. Send large data on its standard input."
            )

        _reuse_freed_memory()
        reader = asyncio.create_task(self._read_input(self._stdin)) if self._stdin else None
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
        except SandglassError:
            if self._input_error is None:
                raise
        finally:
            if reader:
                reader.cancel()
        if self._input_error:
            raise self._input_error

    async def _run_on(self, socket: "ClientConnection") -> AsyncGenerator[Output | Gap, None]:
        """A repeated opening has the same idempotency key, so it attaches to the stream that is already there."""
        # A portal that refuses the token sends an error and closes, possibly before this message is sent.
        await _send_if_open(socket, json.dumps(self._opening | {"offset": self._offset}))
        self._acknowledged = self._offset
        sender = asyncio.create_task(self._send_input(socket))
        try:
            while True:
                if isinstance(message := await socket.recv(), bytes):
                    number, offset = HEADER.unpack_from(message)
                    self._offset = offset + len(message) - HEADER.size
                    yield Output("stdout" if number == 1 else "stderr", message[HEADER.size :])
                    await self._acknowledge(socket)
                elif (notice := json.loads(message))["type"] == "gap":
                    self._offset = notice["to"]
                    yield Gap(notice["to"] - notice["from"])
                elif self._on_notice(notice):
                    break
        except (GeneratorExit, asyncio.CancelledError):
            sender.cancel()
            await self._close(socket, if_in=_TIED_TO_READER)
            raise
        finally:
            sender.cancel()
        await self._close(socket, if_in=(*_TIED_TO_READER, "terminal"))

    def _on_notice(self, notice: dict[str, Any]) -> bool:
        """Returns whether the stream has ended."""
        if notice["type"] == "error":
            raise error_from(notice)
        if notice["type"] == "stdin_ack":
            self._drop_acknowledged_input(notice["offset"])
            return False

        if notice["type"] == "ready":
            # Only now does an `attach` learn that its id is a terminal's.
            self._acknowledged_bytes = TERMINAL_WINDOW_BYTES // 2
        elif notice["type"] == "attached":
            self._retries = Retries(RESUME_SECONDS)
            if self._opening["type"] in ("connect", "watch"):
                # Opening these afresh would repeat a request, or hide the changes in between.
                self._opening = self._opening | {"resume": True}
        self.on_notice(notice)
        return bool(notice["type"] == "end")

    async def _close(self, socket: "ClientConnection", *, if_in: tuple[str, ...]) -> None:
        """Tells the sandbox that it need not wait for this client to resume the stream."""
        if self._opening["type"] in if_in:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await _send_if_open(socket, _CLOSE)

    async def _acknowledge(self, socket: "ClientConnection") -> None:
        if self._offset - self._acknowledged >= self._acknowledged_bytes:
            self._acknowledged = self._offset
            await socket.send(json.dumps({"type": "ack", "offset": self._offset}))

    async def _read_input(self, stdin: AsyncIterator[bytes]) -> None:
        end = 0
        try:
            async for data in stdin:
                for start in range(0, len(data), CHUNK_BYTES):
                    chunk = memoryview(data)[start : start + CHUNK_BYTES]
                    while (
                        self._pending_input
                        and end + len(chunk) - self._pending_input[0][0] > self._input_window
                    ):
                        self._window_has_space.clear()
                        await self._window_has_space.wait()
                    self._pending_input.append((end, HEADER.pack(0, end) + chunk))
                    end += len(chunk)
                    self._has_data_to_send.set()
            self._input_size = end
            self._has_data_to_send.set()
        except Exception as error:
            # Kills the command or the upload, so that it cannot mistake a part of its input for all of it.
            self._input_error = error
            self.send_signal(9)

    def _drop_acknowledged_input(self, offset: int) -> None:
        pending = self._pending_input
        while pending and pending[0][0] + len(pending[0][1]) - HEADER.size <= offset:
            pending.popleft()
        self._window_has_space.set()

    async def _send_input(self, socket: "ClientConnection") -> None:
        """Sends control messages and input, without waiting for `attached`. A new connection sends input again."""
        from websockets.exceptions import ConnectionClosed

        sent, has_sent_end = 0, False
        with contextlib.suppress(ConnectionClosed):
            while True:
                self._has_data_to_send.clear()
                if self._control_messages:
                    await socket.send(json.dumps(self._control_messages[0]))
                    self._control_messages.popleft()
                elif unsent := next((entry for entry in self._pending_input if entry[0] >= sent), None):
                    sent = unsent[0] + 1
                    await socket.send(unsent[1])
                elif self._input_size is not None and not has_sent_end:
                    has_sent_end = True
                    await socket.send(json.dumps({"type": "stdin_end", "offset": self._input_size}))
                else:
                    await self._has_data_to_send.wait()


@functools.cache
def _reuse_freed_memory() -> None:
    """glibc gives each large chunk fresh pages, which are slow to fault in, until a larger block has been freed."""
    bytes(2 * LARGE_WINDOW_BYTES)


def _output_window(opening: dict[str, Any]) -> int:
    if opening["type"] in ("terminal", "join") or "terminal" in opening:
        return TERMINAL_WINDOW_BYTES
    return LARGE_WINDOW_BYTES if opening["type"] in ("start", "attach", "download") else WINDOW_BYTES


async def _send_if_open(socket: "ClientConnection", message: str) -> None:
    from websockets.exceptions import ConnectionClosed

    with contextlib.suppress(ConnectionClosed):
        await socket.send(message)
