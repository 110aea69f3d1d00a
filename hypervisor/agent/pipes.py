"""Connects a stream to a process's pipes, or to its terminal."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import struct
import termios
from collections.abc import Callable, Mapping

from .flow import Input, Output
from .frames import MAX_CHUNK, Kind
from .masks import Mask

# How long a command's children may still add to its output after it ends, as `> >(tee log)` does.
LINGER_SECONDS = 0.2
BATCH_SECONDS = 0.002
PIPE_BYTES = 2**20

_BUFFERS_PER_WRITE = 64


class PipeReader:
    """Reads pipes into a stream's output, as far as the output has room."""

    def __init__(
        self,
        output: Output,
        pipes: dict[int, Kind],
        *,
        batches: bool = False,
        secrets: Mapping[bytes, bytes] | None = None,
    ) -> None:
        """`batches` merges a steady trickle of output into fewer, larger frames. `secrets` turns masking on."""
        self._loop = asyncio.get_running_loop()
        self._output = output
        self._pipes = pipes
        self._masks = {} if secrets is None else {kind: Mask(secrets) for kind in pipes.values()}
        self._read_bytes = 0
        self._batches = batches
        self._is_waiting_for_batch = False
        self._read_at = 0.0
        self._is_reading = False
        self._on_finished: Callable[[], None] | None = None
        self._has_ended = False

        output.on_change = self._update
        for pipe in pipes:
            os.set_blocking(pipe, False)
        self._update()

    def finish(self, on_finished: Callable[[], None]) -> None:
        """Calls back after everything that the command wrote, without waiting for its background children."""
        self._on_finished = on_finished
        for pipe in list(self._pipes):
            waiting = 0
            with contextlib.suppress(OSError):
                (waiting,) = struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, b"\0\0\0\0"))
            # A terminal buffers more than FIONREAD reports. The limit stops the loop if a child keeps writing.
            limit = self._read_bytes + waiting + MAX_CHUNK
            while self._read_bytes < limit and self._take(pipe):
                pass

        if self._pipes:
            self._loop.call_later(LINGER_SECONDS, self._end)
            self._update()
        else:
            self._end()

    def add_notice(self, kind: Kind, text: bytes) -> None:
        """Adds a message from the agent, after what the command has written so far."""
        for pipe in list(self._pipes):
            self._take(pipe)
        if not self._has_ended:
            self._output.add(kind, text)

    def close(self) -> None:
        """Closes the pipes, so that the command's next write fails."""
        for pipe in list(self._pipes):
            self._close(pipe)

    def _on_readable(self, pipe: int) -> None:
        before, now = self._read_bytes, self._loop.time()
        self._take(pipe)
        is_trickle = (
            0 < self._read_bytes - before < MAX_CHUNK // 2 and now - self._read_at < 2 * BATCH_SECONDS
        )
        if self._batches and is_trickle:
            # Read the other pipe too. Otherwise the stream that is always ready first would starve it.
            for other in self._pipes.keys() - {pipe}:
                self._take(other)
            self._is_waiting_for_batch = True
            self._loop.call_later(BATCH_SECONDS, self._end_batch_wait)
        self._read_at = now

        if not self._pipes:
            self._end()
        self._update()

    def _end_batch_wait(self) -> None:
        self._is_waiting_for_batch = False
        self._update()

    def _take(self, pipe: int) -> bool:
        """Reads once from the pipe, and returns whether it had any data."""
        try:
            data = os.read(pipe, PIPE_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            # A terminal signals its end with an error.
            data = b""

        if not data:
            self._close(pipe)
        elif not self._has_ended:
            kind = self._pipes[pipe]
            self._read_bytes += len(data)
            self._output.add(kind, self._masks[kind].feed(data) if self._masks else data)
        return bool(data)

    def _close(self, pipe: int) -> None:
        if self._is_reading:
            self._loop.remove_reader(pipe)
        os.close(pipe)
        del self._pipes[pipe]

    def _end(self) -> None:
        if self._on_finished and not self._has_ended:
            self._has_ended = True
            for kind, mask in self._masks.items():
                self._output.add(kind, mask.finish())
            self._on_finished()
            self._update()

    def _update(self) -> None:
        # After the output has ended, the pipes are still read and discarded, so a background child gets no SIGPIPE.
        is_reading = not self._is_waiting_for_batch and (self._has_ended or self._output.has_room)
        if is_reading == self._is_reading:
            return

        self._is_reading = is_reading
        for pipe in self._pipes:
            if is_reading:
                self._loop.add_reader(pipe, self._on_readable, pipe)
            else:
                self._loop.remove_reader(pipe)


class PipeWriter:
    """Writes a stream's input to a descriptor. Once that is closed, further input is acknowledged and dropped."""

    def __init__(self, source: Input, descriptor: int, on_end: Callable[[], None]) -> None:
        """`on_end` is called once, when the input has ended, the other side has stopped reading, or at `close`."""
        self.is_open = True
        self._loop = asyncio.get_running_loop()
        self._input = source
        self._descriptor = descriptor
        self._on_end = on_end
        self._is_blocked = False

        os.set_blocking(descriptor, False)
        source.on_change = self.write

    def write(self) -> None:
        waiting = self._input.waiting
        try:
            while waiting:
                buffers = list(itertools.islice(waiting, _BUFFERS_PER_WRITE))
                self._input.deliver(os.writev(self._descriptor, buffers))
        except BlockingIOError:
            self._set_blocked(True)
        except OSError:
            self.close()
        else:
            self._set_blocked(False)
            if self._input.has_ended:
                self.close()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._set_blocked(False)
            self._input.discard()
            self._on_end()

    def _set_blocked(self, is_blocked: bool) -> None:
        if is_blocked and not self._is_blocked:
            self._loop.add_writer(self._descriptor, self.write)
        elif self._is_blocked and not is_blocked:
            self._loop.remove_writer(self._descriptor)
        self._is_blocked = is_blocked
