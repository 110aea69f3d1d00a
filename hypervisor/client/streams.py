"""The portal's end of the one connection that carries all of its streams to a host."""

import asyncio
import json
import os
from array import array
from collections import deque
from collections.abc import Iterator
from typing import Any

import h11

from hypervisor.agent.frames import FOR_GOOD, MAX_CHUNK, MAX_PAYLOAD, OUTPUT_KINDS, Frame, Kind
from hypervisor.protocol.connection import FrameConnection
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import REQUEST_ID
from hypervisor.protocol.messages import STREAMS_PROTOCOL, StreamSpec

# Behind this many frames that a slow reader has not taken, small frames of output are packed together.
_LOOSE_FRAMES = 256
_SMALL_BYTES = 4096


class HostConnection(FrameConnection):
    def __init__(self) -> None:
        super().__init__()
        self.streams: dict[bytes, HostStream] = {}
        self._http: h11.Connection | None = h11.Connection(h11.CLIENT)
        self._refusal = b""
        self._answered = asyncio.Event()

    async def upgrade(self, headers: dict[str, str]) -> None:
        """Asks the host's HTTP server to hand this connection over to streams."""
        assert self._http
        fields = {"Host": "host", "Connection": "Upgrade", "Upgrade": STREAMS_PROTOCOL, **headers}
        for event in (
            h11.Request(method="GET", target="/streams", headers=[*fields.items()]),
            h11.EndOfMessage(),
        ):
            self._outgoing.write(self._http.send(event))
        await self._answered.wait()
        if self._http is None:
            return
        try:
            refusal = HostError(**json.loads(self._refusal))
        except (ValueError, TypeError):
            raise ConnectionError("The host did not switch protocols.") from None
        raise refusal

    def open(self, spec: StreamSpec, data: bytes = b"") -> "HostStream":
        spec.request_id = REQUEST_ID.get()
        payload = json.dumps(spec.model_dump(), default=str).encode() + b"\n" + data
        if len(payload) > MAX_PAYLOAD:
            raise HostError("The request is too large to pass to the sandbox.", code="too_large")

        stream = HostStream(self, spec)
        self.streams[stream.channel] = stream
        self.send(Frame(Kind.OPEN, stream.channel, 0, payload))
        return stream

    def data_received(self, data: bytes) -> None:
        if self._http is None:
            super().data_received(data)
            return

        self._http.receive_data(data)
        while isinstance(event := self._http.next_event(), h11.Response | h11.Data):
            self._refusal += event.data if isinstance(event, h11.Data) else b""
        if isinstance(event, h11.InformationalResponse):
            self._http = None
        if event is not h11.NEED_DATA:
            self._answered.set()

    def on_frame(self, frame: Frame) -> None:
        if stream := self.streams.get(frame.channel):
            stream.on_frame(frame)

    def on_close(self) -> None:
        self._answered.set()
        message = "The sandbox's host went away. Try again in a moment."
        for stream in self.streams.values():
            stream.fail(HostError(message, code="host_unreachable"))


class HostStream:
    """One channel. Its methods for input do nothing once the stream is over, as `receive` then tells why."""

    def __init__(self, connection: HostConnection, spec: StreamSpec) -> None:
        self.channel = os.urandom(16)
        self.input_sent = self.input_delivered = 0
        self._connection = connection
        self._spec = spec
        self._opened: Frame | None = None
        self._end: Frame | HostError | None = None
        self._frames: deque[Frame | _Packed] = deque()
        self._has_news_of_input = False
        self._received = self._acknowledged = 0
        self._input_from: int | None = None
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def is_over(self) -> bool:
        return self._end is not None

    async def opened(self) -> Frame:
        """Returns the OPENED frame, or the EXIT frame of a call."""
        while not self._opened and not self._end:
            await self._change()
        return self._opened or await self.ended()

    async def ended(self) -> Frame:
        """Returns the EXIT frame, even if output before it has not been taken."""
        while not self._end:
            await self._change()
        if isinstance(self._end, HostError):
            raise self._end
        return self._end

    async def receive(self) -> Frame:
        """Returns the next frame after OPENED. The last is EXIT."""
        while not (self._frames or self._has_news_of_input or self._end):
            await self._change()
        if self._has_news_of_input:
            self._has_news_of_input = False
            return Frame(Kind.STDIN_ACK, self.channel, self.input_delivered)
        if not self._frames:
            return await self.ended()

        while isinstance(first := self._frames.popleft(), _Packed):
            self._frames.extendleft(reversed(list(first.frames(self.channel))))
        return first

    def acknowledge(self, offset: int) -> None:
        """Passes on only a quarter of a window at a time, so that a key's echo causes no more frames."""
        if (offset := min(offset, self._received)) - self._acknowledged >= self._spec.window // 4:
            self._acknowledged = offset
            self._send(Kind.OUTPUT_ACK, offset)

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_CHUNK):
            await self.write_at(self.input_sent, data[start : start + MAX_CHUNK])

    async def write_at(self, offset: int, chunk: bytes) -> None:
        """Waits while the window is full. Input that was sent or delivered before is dropped here."""
        if self._input_from is None:
            self._input_from = offset
        if (repeated := max(self.input_sent, self.input_delivered) - offset) > 0:
            offset, chunk = offset + repeated, chunk[repeated:]

        end = offset + len(chunk)
        while (
            chunk
            and end > max(self._input_from, self.input_delivered) + self._spec.input_window
            and not self._end
        ):
            await self._change()
        if chunk:
            self.input_sent = end
            self._send(Kind.STDIN, offset, chunk)

    async def drain(self) -> None:
        """Waits until all input has been delivered."""
        while self.input_delivered < self.input_sent and not self._end:
            await self._change()

    def end_input(self, offset: int = 0) -> None:
        self._send(Kind.STDIN_END, max(offset, self.input_sent))

    def send_signal(self, number: int) -> None:
        self._send(Kind.SIGNAL, number)

    def resize(self, rows: int, columns: int) -> None:
        self._send(Kind.RESIZE, rows << 16 | columns)

    def close(self, *, for_good: bool) -> None:
        """Unless it is closed for good, the stream waits for its grace period to be resumed."""
        if self._connection.streams.pop(self.channel, None):
            self._connection.send(Frame(Kind.CLOSE, self.channel, FOR_GOOD if for_good else 0))
            self._frames.clear()
            self.fail(HostError("The stream was closed.", code="conflict"))

    def fail(self, error: HostError) -> None:
        self._end = self._end or error
        self._wake()

    def on_frame(self, frame: Frame) -> None:
        if frame.kind in OUTPUT_KINDS:
            self._received = frame.offset + len(frame.payload)
            self._queue_output(frame)
        elif frame.kind == Kind.STDIN_ACK:
            self.input_delivered, self._has_news_of_input = frame.offset, True
        elif frame.kind == Kind.OPENED:
            self._opened, self._received, self._acknowledged = frame, frame.offset, frame.offset
        elif frame.kind == Kind.EXIT:
            self._end = frame
        elif frame.kind == Kind.ERROR:
            self._end = HostError(**json.loads(frame.payload))
        else:
            self._frames.append(frame)
        self._wake()

    def _queue_output(self, frame: Frame) -> None:
        if len(self._frames) < _LOOSE_FRAMES or len(frame.payload) > _SMALL_BYTES:
            self._frames.append(frame)
            return
        if not isinstance(last := self._frames[-1], _Packed) or last.is_full:
            self._frames.append(last := _Packed(frame.offset))
        last.add(frame)

    def _send(self, kind: Kind, offset: int, payload: bytes = b"") -> None:
        if not self._end:
            self._connection.send(Frame(kind, self.channel, offset, payload))

    def _change(self) -> asyncio.Future[None]:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        return waiter

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class _Packed:
    """Small frames of output. A window of frames with one byte each must not cost an object for each byte."""

    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._data = bytearray()
        # The length of each frame, which is negative for stderr.
        self._lengths = array("h")

    @property
    def is_full(self) -> bool:
        return len(self._lengths) >= 1024

    def add(self, frame: Frame) -> None:
        self._data += frame.payload
        self._lengths.append(len(frame.payload) * (1 if frame.kind == Kind.STDOUT else -1))

    def frames(self, channel: bytes) -> Iterator[Frame]:
        position = 0
        for length in self._lengths:
            payload = bytes(self._data[position : position + abs(length)])
            yield Frame(Kind.STDOUT if length > 0 else Kind.STDERR, channel, self._offset + position, payload)
            position += len(payload)


def json_in(frame: Frame) -> dict[str, Any]:
    """Parses what a guest has said. The values are still to be validated."""
    try:
        if isinstance(document := json.loads(frame.payload), dict):
            return document
    except (ValueError, RecursionError):
        pass
    raise HostError("The sandbox gave an answer that makes no sense.", code="guest_error")
