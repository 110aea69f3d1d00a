"""A command's input and output. Each is flow-controlled by a window, and can resume from an offset."""

import asyncio
import contextlib
import fcntl
import os
import struct
import termios
from collections import deque
from collections.abc import Callable, Mapping

from .frames import MAX_CHUNK, OUTPUT_WINDOW, Frame, Kind
from .masks import Mask

# How long a command's children may still add to its output after it ends, as `> >(tee log)` does.
LINGER_SECONDS = 0.2
BATCH_SECONDS = 0.002
# Small amounts of input are acknowledged late, so that a key's echo does not queue behind the acknowledgement.
ACKNOWLEDGE_SECONDS = 0.25

Send = Callable[[Frame], None]


class Output:
    """Sends a command's output. Each frame is kept until it is acknowledged, as a new daemon may ask for it again."""

    def __init__(
        self,
        channel: bytes,
        send: Send,
        pipes: dict[int, Kind],
        *,
        window: int = OUTPUT_WINDOW,
        on_drained: Callable[[], None] | None = None,
        batches: bool = False,
        secrets: Mapping[bytes, bytes] | None = None,
    ) -> None:
        """`batches` merges a steady trickle of output into fewer, larger frames. `secrets` turns masking on."""
        self._masks = {} if secrets is None else {kind: Mask(secrets) for kind in pipes.values()}
        self._read_bytes = 0
        self._batches = batches
        self._is_waiting_for_batch = False
        self._read_at = 0.0
        self._window = window
        self._on_drained = on_drained
        self._loop = asyncio.get_running_loop()
        self._channel = channel
        self._send = send
        self._pipes = pipes
        self._unsent: deque[Frame] = deque()
        self._unacknowledged: deque[Frame] = deque()
        self._end = 0
        self._acknowledged = 0
        self._reading = False
        self._outcome: bytes | None = None
        self._has_ended = False
        self.muted = False

        for pipe in pipes:
            os.set_blocking(pipe, False)
        self._pump()

    def acknowledge(self, offset: int) -> None:
        self._acknowledged = max(self._acknowledged, offset)
        while self._unacknowledged and self._is_acknowledged(self._unacknowledged[0]):
            self._unacknowledged.popleft()
        self._pump()

    def resume(self, offset: int) -> None:
        """Resends from `offset`. The daemon stores whole frames, so the offset is always at a frame boundary."""
        waiting = [*self._unacknowledged, *self._unsent]
        self._unacknowledged.clear()
        self._unsent = deque(frame for frame in waiting if frame.offset >= offset)
        self.muted = False
        self.acknowledge(offset)

    def finish(self, outcome: bytes) -> None:
        """Sends `outcome` after everything that the command wrote, without waiting for its background children."""
        self._outcome = outcome
        for pipe in list(self._pipes):
            waiting = 0
            with contextlib.suppress(OSError):
                (waiting,) = struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, b"\0\0\0\0"))
            # A terminal buffers more than FIONREAD reports. The limit stops the loop if a child keeps writing.
            limit = self._read_bytes + waiting + MAX_CHUNK
            while self._read_bytes < limit and self._take(pipe):
                pass

        if self._pipes:
            self._loop.call_later(LINGER_SECONDS, self._end_output)
            self._pump()
        else:
            self._end_output()

    def add_notice(self, kind: Kind, text: bytes) -> None:
        """Adds a message from the agent, after what the command has written so far."""
        for pipe in list(self._pipes):
            self._take(pipe)
        if not self._has_ended:
            self._add(kind, text)
            self._pump()

    def close(self) -> None:
        """Closes the pipes, so that the command's next write fails."""
        for pipe in list(self._pipes):
            self._close(pipe)

    def _is_acknowledged(self, frame: Frame) -> bool:
        return frame.kind != Kind.EXIT and frame.offset + len(frame.payload) <= self._acknowledged

    def _on_readable(self, pipe: int) -> None:
        before, now = self._end, self._loop.time()
        self._take(pipe)
        if self._batches and self._end - before < MAX_CHUNK // 2 and now - self._read_at < 2 * BATCH_SECONDS:
            # Read the other pipe too. Otherwise the stream that is always ready first would starve it.
            for other in self._pipes.keys() - {pipe}:
                self._take(other)
            self._is_waiting_for_batch = True
            self._loop.call_later(BATCH_SECONDS, self._end_batch_wait)
        self._read_at = now

        if not self._pipes and self._outcome is not None:
            self._end_output()
        elif not self._pipes and self._on_drained:
            self._on_drained()
        self._pump()

    def _end_batch_wait(self) -> None:
        self._is_waiting_for_batch = False
        self._pump()

    def _take(self, pipe: int) -> bool:
        """Reads once from the pipe, and returns whether it had any data."""
        try:
            data = os.read(pipe, MAX_CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            # A terminal or a socket can signal its end with an error.
            data = b""

        if not data:
            self._close(pipe)
        elif not self._has_ended:
            kind = self._pipes[pipe]
            self._read_bytes += len(data)
            self._add(kind, self._masks[kind].feed(data) if self._masks else data)
        return bool(data)

    def _close(self, pipe: int) -> None:
        self._loop.remove_reader(pipe)
        os.close(pipe)
        del self._pipes[pipe]

    def _add(self, kind: Kind, data: bytes) -> None:
        for start in range(0, len(data), MAX_CHUNK):
            self._unsent.append(
                frame := Frame(kind, self._channel, self._end, data[start : start + MAX_CHUNK])
            )
            self._end += len(frame.payload)

    def _end_output(self) -> None:
        if not self._has_ended and self._outcome is not None:
            self._has_ended = True
            for kind, mask in self._masks.items():
                self._add(kind, mask.finish())
            self._unsent.append(Frame(Kind.EXIT, self._channel, self._end, self._outcome))
            self._pump()

    def _pump(self) -> None:
        limit = self._acknowledged + self._window
        while self._unsent and not self.muted and self._unsent[0].offset <= limit:
            frame = self._unsent.popleft()
            self._unacknowledged.append(frame)
            self._send(frame)

        # After the output has ended, the pipes are still read and discarded, so a background child gets no SIGPIPE.
        self._set_reading(not self._is_waiting_for_batch and (self._has_ended or self._end <= limit))

    def _set_reading(self, reading: bool) -> None:
        if reading == self._reading:
            return

        self._reading = reading
        for pipe in self._pipes:
            if reading:
                self._loop.add_reader(pipe, self._on_readable, pipe)
            else:
                self._loop.remove_reader(pipe)


class Input:
    """Writes a command's input. Bytes are acknowledged once they are in the pipe, or the command has closed it."""

    def __init__(
        self, channel: bytes, send: Send, pipe: int | None, *, on_close: Callable[[], None] | None = None
    ) -> None:
        self._on_close = on_close
        self._loop = asyncio.get_running_loop()
        self._channel = channel
        self._send = send
        self._pipe = pipe
        self._waiting = bytearray()
        self._ending = False
        self.delivered = self._acknowledged = 0
        self._timer: asyncio.TimerHandle | None = None

        if pipe is not None:
            os.set_blocking(pipe, False)

    def receive(self, offset: int, data: bytes) -> None:
        # A client that reconnects resends all unacknowledged input, so skip the bytes that arrived before.
        repeated = self.delivered + len(self._waiting) - offset
        if repeated >= 0:
            self._waiting += data[repeated:]
            self._write()

    def end(self) -> None:
        self._ending = True
        self._write()

    def close(self) -> None:
        if self._pipe is not None:
            self._loop.remove_writer(self._pipe)
            os.close(self._pipe)
            self._pipe = None
            if self._on_close:
                self._on_close()

    def _acknowledge(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._acknowledged = None, self.delivered
        self._send(Frame(Kind.STDIN_ACK, self._channel, self.delivered))

    def _write(self) -> None:
        written = 0
        if self._pipe is not None and self._waiting:
            try:
                written = os.write(self._pipe, self._waiting)
            except BlockingIOError:
                written = 0
            except OSError:
                self.close()
        if self._pipe is None:
            written = len(self._waiting)

        if written:
            del self._waiting[:written]
            self.delivered += written
            if self.delivered - self._acknowledged >= MAX_CHUNK // 4:
                self._acknowledge()
            elif not self._timer:
                self._timer = self._loop.call_later(ACKNOWLEDGE_SECONDS, self._acknowledge)

        if self._pipe is None:
            return
        if self._waiting:
            self._loop.add_writer(self._pipe, self._write)
        elif self._ending:
            self.close()
        else:
            self._loop.remove_writer(self._pipe)
