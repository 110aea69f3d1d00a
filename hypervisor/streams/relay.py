"""Joins a portal's channel to a stream in a guest. It stores nothing, and holds the guest to the stream's window."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from hypervisor.agent.frames import LAST_KINDS, MAX_CHUNK, OUTPUT_KINDS, Frame, Kind, ProtocolError
from hypervisor.commands.outcomes import INTERRUPTED, Outcome, outcome_in
from hypervisor.machines.link import CALL_SECONDS, GuestSilent, Link, error_in
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandReport, StreamSpec
from hypervisor.streams.attachment import Attachment

_PROCESSES_AND_CONNECTIONS = ("command", "terminal", "mirror", "process", "port", "git")


class Relay:
    def __init__(self, attachment: Attachment, spec: StreamSpec) -> None:
        # Such a stream ends with an outcome.
        self.is_session = spec.operation in _PROCESSES_AND_CONNECTIONS
        self.has_ended = False
        self.on_activity: Callable[[], None] = lambda: None
        self.on_close: Callable[[Relay], None] = lambda relay: None
        # The portal learns of a success only after this has run.
        self.before_exit: Callable[[], Awaitable[None]] | None = None
        self._attachment = attachment
        self._spec = spec
        self._began = time.monotonic()
        self._last_kind: Kind | None = None
        self._output_end = self._acknowledged = 0
        self._has_all_input = False

    @property
    def keeps_awake(self) -> bool:
        """Whether the sandbox is in use even though nothing is sent, as while an upload is being unpacked."""
        is_finishing = self._spec.operation == "upload" and self._has_all_input
        return (self.is_session or is_finishing) and not self.has_ended

    def start(self, link: Link, request: dict[str, Any], data: bytes = b"") -> None:
        spec = self._spec
        link.require_room()
        place = spec.model_dump(include={"offset", "window", "grace_seconds", "must_exist"})
        self._channel = link.open(
            request | place | {"id": spec.id.hex}, self._from_guest, on_lost=self._on_lost, data=data
        )
        self._timer = asyncio.get_running_loop().call_later(
            CALL_SECONDS, self._attachment.fail, GuestSilent()
        )

    def on_frame(self, frame: Frame) -> None:
        self._channel.link.require_room()
        if frame.kind == Kind.OUTPUT_ACK:
            self._acknowledged = max(self._acknowledged, frame.offset)
        elif frame.kind == Kind.STDIN_END:
            self._has_all_input = True
        self._channel.send(frame.kind, frame.offset, frame.payload)
        self.on_activity()

    def close(self, *, for_good: bool) -> None:
        self.has_ended = True
        self._timer.cancel()
        self._channel.close(for_good=for_good)
        self.on_close(self)

    def _from_guest(self, frame: Frame) -> None:
        if self.has_ended:
            return
        if frame.kind != Kind.STDIN_ACK:
            self._timer.cancel()
        if frame.kind in LAST_KINDS:
            self._on_last(frame)
        elif frame.kind == Kind.STDIN_ACK:
            if self._last_kind:
                self._attachment.acknowledge_input(frame.offset)
        elif self._accepts(frame):
            self._attachment.send(frame.kind, frame.offset, frame.payload)
        else:
            raise ProtocolError("a frame out of order, or beyond its window")

    def _accepts(self, frame: Frame) -> bool:
        """Checks a frame and accounts for it. A guest can send only so many frames that nobody has asked for."""
        kind, last = frame.kind, self._last_kind
        self._last_kind = kind
        if kind in OUTPUT_KINDS:
            is_next = frame.offset == self._output_end and last not in (None, Kind.OUTPUT_END)
            self._output_end += len(frame.payload)
            is_within = frame.offset < self._acknowledged + self._spec.window
            return is_next and is_within and 0 < len(frame.payload) <= MAX_CHUNK
        if kind == Kind.OUTPUT_END:
            return last not in (None, Kind.OUTPUT_END)

        is_forward = self._output_end <= frame.offset < 2**62
        self._output_end = self._acknowledged = frame.offset
        return is_forward and (last, kind) in ((None, Kind.OPENED), (Kind.OPENED, Kind.GAP))

    def _on_last(self, frame: Frame) -> None:
        if frame.kind == Kind.ERROR:
            self._attachment.fail(error_in(frame))
        elif self.is_session:
            self._end_with(outcome_in(frame))
        elif self.before_exit:
            self._exiting = asyncio.create_task(self._exit_after(self.before_exit, frame.payload))
        else:
            self._attachment.send(Kind.EXIT, self._output_end, frame.payload)
        self.has_ended = True
        self.on_activity()

    async def _exit_after(self, work: Callable[[], Awaitable[None]], result: bytes) -> None:
        try:
            await work()
        except HostError as error:
            self._attachment.fail(error)
        except OSError as error:
            self._attachment.fail(HostError(f"The host failed: {error.strerror}."))
        else:
            self._attachment.send(Kind.EXIT, self._output_end, result)

    def _end_with(self, outcome: Outcome) -> None:
        report = CommandReport(
            id=self._spec.id,
            state=outcome.state,
            exit_code=outcome.exit_code,
            seconds=min(outcome.seconds, time.monotonic() - self._began),
            output_bytes=self._output_end,
            first_offset=self._output_end,
        )
        self._attachment.send(Kind.EXIT, self._output_end, report.model_dump_json().encode())

    def _on_lost(self) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        self._timer.cancel()
        if self.is_session and self._last_kind:
            self._end_with(INTERRUPTED)
        else:
            self._attachment.fail(HostError("The sandbox stopped before this was done.", code="not_running"))
