"""The agent's end of the connection to the host daemon, which may disconnect and reconnect."""

import asyncio
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterator

from .frames import MAX_PAYLOAD, NO_CHANNEL, Decoder, Frame, Kind, ProtocolError

# Starting a process blocks the loop. After this long, answers and other streams' output get their turn.
TURN_SECONDS = 0.02

_SERIAL_RETRY_SECONDS = 0.05
_BUFFERS_PER_WRITE = 48


class Link:
    """Sends and receives frames. Sending never blocks, because flow-control windows bound the queue."""

    def __init__(self, on_frame: Callable[[Frame], None]) -> None:
        self._on_frame = on_frame
        self._loop = asyncio.get_running_loop()
        self._descriptor: int | None = None
        self._outlet: int | None = None
        self._decoder = Decoder(expects_filler=True)
        self._outgoing: deque[bytes | memoryview] = deque()
        self._held: list[Frame] | None = None
        self._is_blocked = False
        self._has_unhandled = False
        self._flush: asyncio.Handle | None = None

    @property
    def is_flushed(self) -> bool:
        return not self._outgoing

    def open_serial(self, device: str) -> None:
        self._attach(os.open(device, os.O_RDWR | os.O_NONBLOCK))

    def open_pipes(self, inlet: int, outlet: int) -> None:
        for descriptor in (inlet, outlet):
            os.set_blocking(descriptor, False)
            os.set_inheritable(descriptor, False)
        self._outlet = outlet
        self._attach(inlet)

    def send(self, frame: Frame, within_seconds: float = 0) -> None:
        """Each write wakes a chain of processes, so frames leave together: at the end of this turn, or later."""
        if self._held is not None:
            self._held.append(frame)
            return
        self._outgoing += frame.parts()
        if self._is_blocked or (
            self._flush and (within_seconds or not isinstance(self._flush, asyncio.TimerHandle))
        ):
            return
        if self._flush:
            self._flush.cancel()
        loop = self._loop
        self._flush = (
            loop.call_later(within_seconds, self._write) if within_seconds else loop.call_soon(self._write)
        )

    def hold(self) -> None:
        """Echoes HOLD, also if the link is held already, and holds back every later frame."""
        held, self._held = self._held, None
        self.send(Frame(Kind.HOLD, NO_CHANNEL))
        self._held = held or []

    def release(self) -> None:
        held, self._held = self._held, None
        for frame in held or ():
            self.send(frame)

    def drop_unsent(self) -> None:
        self._outgoing.clear()
        self._held = None

    def _attach(self, descriptor: int) -> None:
        self._descriptor = self._outlet or descriptor
        self._loop.add_reader(descriptor, self._read, descriptor)

    def _read(self, descriptor: int) -> None:
        if self._has_unhandled:
            return
        try:
            data = os.read(descriptor, MAX_PAYLOAD)
        except BlockingIOError:
            return
        except OSError:
            data = b""

        if data:
            self._handle(self._decoder.feed(data))
        else:
            self._lost(descriptor)

    def _handle(self, frames: Iterator[Frame]) -> None:
        self._has_unhandled, deadline = False, time.monotonic() + TURN_SECONDS
        try:
            for frame in frames:
                self._on_frame(frame)
                if time.monotonic() > deadline:
                    self._has_unhandled = True
                    self._loop.call_soon(self._handle, frames)
                    return
        except ProtocolError:
            self._decoder = Decoder(expects_filler=True)

    def _write(self) -> None:
        self._flush = None
        if (descriptor := self._descriptor) is None:
            return

        try:
            while self._outgoing:
                self._drop(os.writev(descriptor, list(itertools.islice(self._outgoing, _BUFFERS_PER_WRITE))))
        except BlockingIOError:
            if not self._is_blocked:
                self._is_blocked = True
                self._loop.add_writer(descriptor, self._write)
            return
        except OSError:
            self._outgoing.clear()

        if self._is_blocked:
            self._is_blocked = False
            self._loop.remove_writer(descriptor)

    def _drop(self, written: int) -> None:
        while self._outgoing and len(self._outgoing[0]) <= written:
            written -= len(self._outgoing.popleft())
        if written:
            self._outgoing[0] = memoryview(self._outgoing[0])[written:]

    def _lost(self, descriptor: int) -> None:
        self._descriptor, self._is_blocked = None, False
        self._loop.remove_reader(descriptor)
        self._loop.remove_writer(descriptor)
        # A serial port reports a hang-up continuously until the host reconnects, so poll it instead of
        # waiting on it.
        self._loop.call_later(_SERIAL_RETRY_SECONDS, self._attach, descriptor)
