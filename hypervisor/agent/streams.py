"""The guest's streams: which channel is attached to each, and how long each waits for a reader who has left."""

import asyncio
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .errors import RequestError, describe_error
from .frames import FOR_GOOD, MAX_STREAMS, Frame, Kind
from .stream import Request, Source, Stream

# The end of a stream may be lost on its way. So an ended stream is kept this long for its reader to return,
# within these limits for all such streams together.
LINGER_SECONDS = 60
MAX_LINGERING = MAX_STREAMS
MAX_LINGERING_BYTES = 256 * 2**20

_TAKEN_OVER = RequestError("Another client has attached to this stream, and taken it over.", "conflict")


class Streams:
    def __init__(
        self, send: Callable[[Frame, float], None], sources: Mapping[str, Callable[[Stream, Request], Source]]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._send = send
        self._sources = sources
        self._by_id: dict[str, Stream] = {}
        self._by_channel: dict[bytes, Stream] = {}
        self._timers: dict[Stream, asyncio.TimerHandle] = {}
        # The bytes that each ended stream keeps, oldest stream first.
        self._lingering: dict[Stream, int] = {}
        # Streams that were hung up on, and have not ended yet.
        self._abandoned: set[Stream] = set()
        self._outcomes = _Outcomes()

    def __iter__(self) -> Iterator[Stream]:
        return iter(list(self._by_id.values()))

    def opens(self, operation: str) -> bool:
        return operation == "attach" or operation in self._sources

    def find(self, stream_id: str) -> Stream:
        if stream_id not in self._by_id:
            raise RequestError("That stream has ended, and can no longer be resumed.", "not_found")
        return self._by_id[stream_id]

    def open(self, channel: bytes, request: Request) -> None:
        """Attaches the channel to the request's stream. A request that resumes nothing may create the stream."""
        resumes = request["operation"] == "attach" or request["offset"] or request.get("must_exist")
        stream = (
            self.find(request["id"]) if resumes or request["id"] in self._by_id else self._create(request)
        )
        if stream in self._abandoned:
            raise RequestError(
                "That stream was closed, because its reader stayed away too long.", "not_found"
            )

        if earlier := stream.channel:
            self._send(Frame(Kind.ERROR, earlier, 0, describe_error(_TAKEN_OVER)), 0)
            del self._by_channel[earlier]
        self._stop_waiting(stream)
        self._by_channel[channel] = stream
        stream.attach(channel, request)

    def on_frame(self, frame: Frame) -> None:
        if not (stream := self._by_channel.get(frame.channel)):
            return
        match frame.kind:
            case Kind.STDIN:
                stream.input.receive(frame.offset, frame.payload)
            case Kind.OUTPUT_ACK:
                stream.output.acknowledge(frame.offset)
            case Kind.STDIN_END:
                stream.input.end(frame.offset)
            case Kind.SIGNAL:
                stream.source.send_signal(frame.offset)
            case Kind.RESIZE:
                stream.source.resize(*divmod(frame.offset, 2**16))
            case Kind.CLOSE:
                self._detach(stream, for_good=frame.offset == FOR_GOOD)

    def detach_all(self) -> None:
        for stream in list(self._by_channel.values()):
            self._detach(stream, for_good=False)

    def inherit(self, new_ids: Mapping[str, str]) -> None:
        """In a copy of a machine, no stream's reader will return. The host takes up those that get a new id.

        The processes of the others run on, and their output is dropped.
        """
        for stream in self:
            self._stop_waiting(stream)
            self._by_channel.pop(stream.channel or b"", None)
            stream.detach()
            if new_id := new_ids.get(stream.id):
                self._outcomes.rename(stream.id, new_id)
                self._by_id[new_id] = self._by_id.pop(stream.id)
                stream.id = new_id
            elif stream.last_frame:
                self._forget(stream)
            else:
                self._abandoned.add(stream)
                stream.output.drop_from_now_on()
                stream.source.disown()

    async def outcome_of(self, request: Request) -> dict[str, Any]:
        """Waits for the end of a stream that was opened with `is_recorded`, whether or not it has a reader."""
        return await self._outcomes.wait(request["id"])

    def _create(self, request: Request) -> Stream:
        if len(self._by_id) - len(self._lingering) >= MAX_STREAMS:
            raise RequestError(f"A sandbox has at most {MAX_STREAMS:,} streams open at once.", "rate_limited")

        stream = Stream(request, self._send)
        stream.on_end = self._on_end
        stream.source = self._sources[request["operation"]](stream, request)
        self._by_id[stream.id] = stream
        if request.get("is_recorded"):
            self._outcomes.expect(stream.id)
        return stream

    def _detach(self, stream: Stream, *, for_good: bool) -> None:
        assert stream.channel
        del self._by_channel[stream.channel]
        stream.detach()
        if for_good or stream.grace_seconds == 0:
            self._give_up(stream)
        elif stream.grace_seconds is not None and stream.last_frame:
            self._linger(stream)
        elif stream.grace_seconds is not None:
            self._timers[stream] = self._loop.call_later(stream.grace_seconds, self._give_up, stream)

    def _on_end(self, stream: Stream) -> None:
        assert stream.last_frame
        self._outcomes.record(stream.id, stream.last_frame[1])
        # A stream that never opened is forgotten at once, so that the same request can try again.
        if stream in self._abandoned or stream.facts is None:
            self._forget(stream)
        elif stream in self._timers:
            self._linger(stream)

    def _give_up(self, stream: Stream) -> None:
        if stream.last_frame:
            self._forget(stream)
        else:
            self._stop_waiting(stream)
            self._abandoned.add(stream)
            stream.output.discard()
            stream.source.hang_up()

    def _linger(self, stream: Stream) -> None:
        self._stop_waiting(stream)
        self._timers[stream] = self._loop.call_later(LINGER_SECONDS, self._forget, stream)
        self._lingering[stream] = stream.output.kept_bytes
        while len(self._lingering) > MAX_LINGERING or sum(self._lingering.values()) > MAX_LINGERING_BYTES:
            self._forget(next(iter(self._lingering)))

    def _stop_waiting(self, stream: Stream) -> None:
        self._lingering.pop(stream, None)
        if timer := self._timers.pop(stream, None):
            timer.cancel()

    def _forget(self, stream: Stream) -> None:
        self._stop_waiting(stream)
        self._abandoned.discard(stream)
        del self._by_id[stream.id]
        if stream.channel:
            del self._by_channel[stream.channel]
        stream.detach()
        stream.output.discard()


class _Outcomes:
    """No stream begins while the daemon is down, so twice the limit on streams covers all that it can miss."""

    def __init__(self) -> None:
        self._pending: dict[str, asyncio.Event] = {}
        self._known: dict[str, bytes] = {}

    def expect(self, stream_id: str) -> None:
        self._known.pop(stream_id, None)
        self._pending[stream_id] = asyncio.Event()

    def rename(self, stream_id: str, new_id: str) -> None:
        if stream_id in self._pending:
            self._pending[new_id] = self._pending.pop(stream_id)
        if stream_id in self._known:
            self._known[new_id] = self._known.pop(stream_id)

    def record(self, stream_id: str, outcome: bytes) -> None:
        if ended := self._pending.pop(stream_id, None):
            self._known[stream_id] = outcome
            if len(self._known) > 2 * MAX_STREAMS:
                del self._known[next(iter(self._known))]
            ended.set()

    async def wait(self, stream_id: str) -> dict[str, Any]:
        if ended := self._pending.get(stream_id):
            await ended.wait()
        if stream_id not in self._known:
            raise RequestError("The sandbox has no record of that stream.", "not_found")
        outcome: dict[str, Any] = json.loads(self._known[stream_id])
        return outcome
