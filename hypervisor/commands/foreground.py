"""The client that started a logged command. The command gets its input, and waits for it to read."""

import asyncio
from collections.abc import Callable

from hypervisor.agent.frames import MAX_CHUNK, WINDOW, Frame, Kind
from hypervisor.protocol.errors import HostError

# How long a command waits for a disconnected client before it continues in the background.
GRACE_SECONDS = 60


class Foreground:
    def __init__(
        self, send: Callable[[Kind, int, bytes], None], on_progress: Callable[[], None], *, is_awaited: bool
    ) -> None:
        self.is_awaited = is_awaited
        # How far the client has acknowledged the output, and the command has taken the input.
        self.offset = self.input_delivered = 0
        self._send = send
        self._on_progress = on_progress
        self._on_detach: Callable[[], None] | None = None
        self._has_stopped = False
        self._clients = 0
        self._grace: asyncio.TimerHandle | None = None
        # Input waits here until the command is connected to its guest.
        self._early_input, self._early_offset = bytearray(), 0
        self._early_end: int | None = None

    def start(self, on_detach: Callable[[], None]) -> None:
        """Called once the command is connected to its guest."""
        self._on_detach = on_detach
        data, self._early_input = bytes(self._early_input), bytearray()
        for start in range(0, len(data), MAX_CHUNK):
            self._send(Kind.STDIN, self._early_offset + start, data[start : start + MAX_CHUNK])
        if self._early_end is not None:
            self._send(Kind.STDIN_END, self._early_end, b"")
        self._await_client(GRACE_SECONDS)

    def stop(self) -> None:
        self._has_stopped, self._early_input = True, bytearray()
        self._cancel_grace()

    def join(self, offset: int) -> None:
        self._clients += 1
        self._cancel_grace()
        self.acknowledge(offset)

    def leave(self, *, for_good: bool) -> None:
        self._clients -= 1
        self._await_client(0 if for_good else GRACE_SECONDS)

    def acknowledge(self, offset: int) -> None:
        self.offset = max(self.offset, offset)
        self._on_progress()

    def on_delivered(self, offset: int) -> None:
        self.input_delivered = max(self.input_delivered, offset)

    def pass_on(self, frame: Frame) -> None:
        """Passes on input, its end, or a new size for the terminal."""
        if self._on_detach or self._has_stopped:
            self._send(frame.kind, frame.offset, frame.payload)
        elif frame.kind == Kind.STDIN_END:
            self._early_end = frame.offset
        elif frame.kind == Kind.STDIN:
            self._early_offset = self._early_offset if self._early_input else frame.offset
            if frame.offset + len(frame.payload) > self._early_offset + WINDOW:
                raise HostError(
                    "More than a window of input was sent before the command began.", code="too_large"
                )
            if (repeated := self._early_offset + len(self._early_input) - frame.offset) >= 0:
                self._early_input += frame.payload[repeated:]

    def _await_client(self, seconds: float) -> None:
        if self._on_detach and self.is_awaited and not self._clients and not self._has_stopped:
            self._cancel_grace()
            self._grace = asyncio.get_running_loop().call_later(seconds, self._detach, self._on_detach)

    def _detach(self, on_detach: Callable[[], None]) -> None:
        self.is_awaited = False
        on_detach()
        self._send(Kind.STDIN_END, 0, b"")
        self._on_progress()

    def _cancel_grace(self) -> None:
        if self._grace:
            self._grace.cancel()
