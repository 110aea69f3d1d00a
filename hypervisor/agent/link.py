"""The agent's end of the connection to the host daemon, which may disconnect and reconnect."""

import asyncio
import os
from collections import deque
from collections.abc import Callable

from .frames import MAX_CHUNK, Decoder, Frame, ProtocolError

_SERIAL_RETRY_SECONDS = 0.05


class Link:
    """Sends and receives frames. Sending never blocks, because flow-control windows bound the queue."""

    def __init__(self, on_frame: Callable[[Frame], None]) -> None:
        self._on_frame = on_frame
        self._loop = asyncio.get_running_loop()
        self._descriptor: int | None = None
        self._outlet: int | None = None
        self._decoder = Decoder()
        self._outgoing: deque[memoryview] = deque()

    def open_serial(self, device: str) -> None:
        self._attach(os.open(device, os.O_RDWR | os.O_NONBLOCK))

    def open_pipes(self, inlet: int, outlet: int) -> None:
        for descriptor in (inlet, outlet):
            os.set_blocking(descriptor, False)
            os.set_inheritable(descriptor, False)
        self._outlet = outlet
        self._attach(inlet)

    def send(self, frame: Frame) -> None:
        self._outgoing.append(memoryview(frame.encode()))
        if len(self._outgoing) == 1:
            self._write()

    def drop_unsent(self) -> None:
        self._outgoing.clear()

    def _attach(self, descriptor: int) -> None:
        self._descriptor = self._outlet or descriptor
        self._loop.add_reader(descriptor, self._read, descriptor)

    def _read(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, MAX_CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""

        if not data:
            self._lost(descriptor)
            return

        try:
            for frame in self._decoder.feed(data):
                self._on_frame(frame)
        except ProtocolError:
            self._decoder = Decoder()

    def _write(self) -> None:
        if (descriptor := self._descriptor) is None:
            return

        while self._outgoing:
            try:
                written = os.write(descriptor, self._outgoing[0])
            except BlockingIOError:
                self._loop.add_writer(descriptor, self._write)
                return
            except OSError:
                self._outgoing.clear()
                break

            self._outgoing[0] = self._outgoing[0][written:]
            if not self._outgoing[0]:
                self._outgoing.popleft()
        self._loop.remove_writer(descriptor)

    def _lost(self, descriptor: int) -> None:
        self._descriptor = None
        self._loop.remove_reader(descriptor)
        self._loop.remove_writer(descriptor)
        # A serial port reports a hang-up continuously until the host reconnects, so poll it instead of
        # waiting on it.
        self._loop.call_later(_SERIAL_RETRY_SECONDS, self._attach, descriptor)
