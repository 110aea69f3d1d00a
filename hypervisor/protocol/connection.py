"""A connection that carries frames. It joins the portal to a host, and a host to each of its guests."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from hypervisor.agent.frames import Decoder, Frame, ProtocolError

# After this many frames, other connections get their turn.
_FRAMES_PER_TURN = 128
_READ_BYTES = 2**20


class FrameConnection(asyncio.Protocol):
    """Subclasses handle frames. Reading never waits for a stream's reader, because each stream has a window."""

    def __init__(self) -> None:
        self.violation: str | None = None
        self._loop = asyncio.get_running_loop()
        self._closed = asyncio.Event()
        self._decoder = Decoder()
        self._unwritten: list[bytes] = []
        self._unread: Iterator[Frame] | None = None
        self._is_lost = False
        self._incoming: Any = None
        self._outgoing: Any = None

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    @property
    def unsent_bytes(self) -> int:
        return 0 if self.is_closed else int(self._outgoing.get_write_buffer_size())

    def on_frame(self, frame: Frame) -> None:
        """Handles a frame. A `ProtocolError` closes the connection."""

    def on_close(self) -> None:
        """Called once, after the last frame."""

    def send(self, frame: Frame) -> None:
        """The frames of one turn of the event loop leave together, so that they wake the other side only once."""
        if not self._unwritten:
            self._loop.call_soon(self._flush)
        self._unwritten += frame.parts()

    def close(self) -> None:
        if not self.is_closed:
            self._flush()
            self._closed.set()
            self._close_transports()
            self.on_close()

    async def wait_closed(self) -> None:
        await self._closed.wait()

    async def closes_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.wait_closed()
        return self.is_closed

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._incoming = transport
        self._outgoing = self._outgoing or transport
        # With room for whole windows, a bulk transfer takes fewer system calls and wakes each side less often.
        with contextlib.suppress(AttributeError):
            self._incoming.max_size = _READ_BYTES
        if (connection := transport.get_extra_info("socket")) and connection.family == socket.AF_UNIX:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * _READ_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        if self._unread is None:
            self.close()

    def data_received(self, data: bytes) -> None:
        self._unread = self._decoder.feed(data)
        if not self._take_turn():
            self._incoming.pause_reading()
            self._loop.call_soon(self._continue)

    def _close_transports(self) -> None:
        if not self._outgoing.is_closing():
            self._outgoing.abort()
        self._incoming.close()

    def _continue(self) -> None:
        if not self._take_turn():
            self._loop.call_soon(self._continue)
        elif self._is_lost:
            self.close()
        elif not self.is_closed:
            self._incoming.resume_reading()

    def _take_turn(self) -> bool:
        """Returns whether every frame that was received has been handled."""
        try:
            for count, frame in enumerate(self._unread or (), start=1):
                if self.is_closed:
                    break
                self.on_frame(frame)
                if count == _FRAMES_PER_TURN:
                    return False
        except ProtocolError as error:
            self.violation = str(error)
            self.close()
        except Exception:
            self.close()
            raise
        self._unread = None
        return True

    def _flush(self) -> None:
        parts, self._unwritten = self._unwritten, []
        if parts and not self.is_closed and not self._outgoing.is_closing():
            self._outgoing.write(b"".join(parts))
