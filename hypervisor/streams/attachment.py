"""One channel that a portal has opened on this host."""

import json
from collections.abc import Callable
from typing import Protocol

from hypervisor.agent.frames import Frame, Kind
from hypervisor.protocol.errors import HostError

MAX_EARLY_FRAMES = 20_000


class Handler(Protocol):
    def on_frame(self, frame: Frame) -> None:
        """Handles a frame from the portal. A `HostError` ends the channel."""

    def close(self, *, for_good: bool) -> None: ...


class Attachment:
    """A portal sends input without waiting for the stream to open, so frames wait here until there is a handler."""

    def __init__(self, channel: bytes, send: Callable[[Frame], None]) -> None:
        self.is_closed = False
        self._channel = channel
        self._send = send
        self._handler: Handler | None = None
        self._early: list[Frame] = []
        self._input_delivered = self._input_reported = 0
        self._reports_allowed = 1

    def send(self, kind: Kind, offset: int = 0, payload: bytes = b"") -> None:
        if not self.is_closed:
            self._send(Frame(kind, self._channel, offset, payload))

    def acknowledge_input(self, offset: int) -> None:
        """Sends at most one acknowledgement for each byte of input, so a guest cannot flood the portal with them."""
        self._input_delivered = max(self._input_delivered, min(offset, 2**62))
        if self._reports_allowed and self._input_reported < self._input_delivered:
            self._reports_allowed -= 1
            self._input_reported = self._input_delivered
            self.send(Kind.STDIN_ACK, self._input_reported)

    def fail(self, error: HostError) -> None:
        self.send(Kind.ERROR, 0, json.dumps({"code": error.code, "message": error.message}).encode())
        self.close(for_good=False)

    def serve_with(self, handler: Handler) -> None:
        self._handler, early, self._early = handler, self._early, []
        for frame in early:
            self.on_frame(frame)

    def on_frame(self, frame: Frame) -> None:
        if self.is_closed:
            return
        try:
            if self._handler:
                self._handler.on_frame(frame)
                self._reports_allowed += len(frame.payload)
                self.acknowledge_input(self._input_delivered)
            elif len(self._early) < MAX_EARLY_FRAMES:
                self._early.append(frame)
            else:
                raise HostError("Too many messages were sent before the stream opened.", code="too_large")
        except HostError as error:
            self.fail(error)

    def close(self, *, for_good: bool) -> None:
        if not self.is_closed:
            self.is_closed, self._early = True, []
            if self._handler:
                self._handler.close(for_good=for_good)
