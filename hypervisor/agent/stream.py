"""One stream in the guest. It outlives the channels that attach to it, and so outlives the daemon."""

import asyncio
import json
from collections.abc import Callable, Coroutine
from typing import Any

from .errors import describe_error
from .flow import Input, Output
from .frames import Frame, Kind

OPENED_WAIT_SECONDS = 0.025

Request = dict[str, Any]


class Source:
    """What a stream is connected to: a process, a port, a file or a watch."""

    def hang_up(self) -> None:
        """Called once the reader has left for good. The source should then finish its stream."""

    def disown(self) -> None:
        """Called in a copy of the machine, where the stream has no reader and never will."""
        self.hang_up()

    def send_signal(self, number: int) -> None:
        self.hang_up()

    def interrupt(self) -> None:
        """Called when the machine is about to halt."""
        self.hang_up()

    def resize(self, rows: int, columns: int) -> None:
        """Only a terminal has a size."""


class Stream:
    def __init__(self, request: Request, send: Callable[[Frame, float], None]) -> None:
        self.id: str = request["id"]
        # How long the stream waits for a reader to return. None is for ever.
        self.grace_seconds: float | None = request["grace_seconds"]
        self.channel: bytes | None = None
        self.source = Source()
        self.output = Output(self._send, replay_bytes=request.get("replay_bytes", 0))
        self.input = Input(self._send)
        self.facts: dict[str, Any] | None = None
        self.last_frame: tuple[Kind, bytes] | None = None
        self.on_end: Callable[[Stream], None] = lambda stream: None
        self._send_frame = send
        self._attachment: Request = {}
        self._patience = 0.0
        self._task: asyncio.Task[None] | None = None

    def begin(self, *, expects_output: bool = False, **facts: Any) -> None:
        """The source calls this once it is open. If output is expected at once, OPENED waits to leave with it."""
        self.facts, self._patience = facts, OPENED_WAIT_SECONDS if expects_output else 0
        if self.channel:
            self._announce()

    def finish(self, result: dict[str, Any]) -> None:
        self._end(Kind.EXIT, json.dumps(result).encode())

    def fail(self, error: Exception) -> None:
        self._end(Kind.ERROR, describe_error(error))

    def run(self, work: Coroutine[Any, Any, dict[str, Any]]) -> None:
        """Runs a source's work, whose result or error ends the stream."""

        async def run_to_end() -> None:
            try:
                self.finish(await work)
            except Exception as error:
                self.fail(error)

        self._task = asyncio.create_task(run_to_end())

    def attach(self, channel: bytes, request: Request) -> None:
        self.channel, self._attachment = channel, request
        if self.facts is not None:
            self._announce()

    def detach(self) -> None:
        self.channel = None
        self.output.detach()

    def _announce(self) -> None:
        start = self.output.start_for(self._attachment["offset"])
        offsets = {"output": self.output.end, "input": self.input.received}
        self._send(Kind.OPENED, start, json.dumps({**(self.facts or {}), **offsets}).encode())
        if self.input.delivered:
            self._send(Kind.STDIN_ACK, self.input.delivered, b"")
        self.output.attach(start, self._attachment["window"])

    def _end(self, kind: Kind, payload: bytes) -> None:
        if self.last_frame:
            return
        self.last_frame = (kind, payload)
        if self.facts is None:
            self._send(kind, 0, payload)
        else:
            self.output.mark(kind, payload)
        self.on_end(self)

    def _send(self, kind: Kind, offset: int, payload: bytes) -> None:
        if self.channel:
            self._send_frame(
                Frame(kind, self.channel, offset, payload), self._patience if kind == Kind.OPENED else 0
            )
