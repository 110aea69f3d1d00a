"""The two directions of a stream. Each is flow-controlled by a window, and can resume from an offset."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .frames import LAST_KINDS, MAX_CHUNK, OUTPUT_KINDS, WINDOW, Kind

# Small amounts of input are acknowledged late, so that a key's echo does not queue behind the acknowledgement.
ACKNOWLEDGE_SECONDS = 0.25

_REPLAY_CHUNK = 64 * 1024

# Sends a frame of this kind, offset and payload to whoever is attached.
Send = Callable[[Kind, int, bytes], None]


class _Chunk(NamedTuple):
    kind: Kind
    offset: int
    payload: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.payload)


class Output:
    """Sends output, and keeps it until it is acknowledged, as the next reader may ask for it again.

    With `replay_bytes`, that much acknowledged output is kept as well, and output needs no reader to flow.
    """

    def __init__(self, send: Send, *, replay_bytes: int = 0) -> None:
        self.end = 0
        # Called when `has_room` may have changed.
        self.on_change: Callable[[], None] = lambda: None
        # Each of these is given all that is added or marked from now on.
        self.copies: set[Callable[[Kind, bytes], None]] = set()
        self._send = send
        self._window = WINDOW
        self._unsent: deque[_Chunk] = deque()
        self._unacknowledged: deque[_Chunk] = deque()
        self._acknowledged = 0
        self._has_reader = False
        self._replay, self._replay_bytes = bytearray(), replay_bytes

    @property
    def has_room(self) -> bool:
        return self.end - self._acknowledged < self._window

    @property
    def chunk_bytes(self) -> int:
        """How much a source should read at once, so that a reader with a small window has to hold little."""
        return min(max(self._window // 4, 4096), MAX_CHUNK)

    @property
    def is_all_sent(self) -> bool:
        return not self._unsent

    @property
    def kept_bytes(self) -> int:
        return self.end - self._acknowledged + len(self._replay)

    def add(self, kind: Kind, data: bytes) -> None:
        for start in range(0, len(data), MAX_CHUNK):
            self._unsent.append(chunk := _Chunk(kind, self.end, data[start : start + MAX_CHUNK]))
            self.end = chunk.end
        self._pump()
        self._copy(kind, data)

    def mark(self, kind: Kind, payload: bytes = b"") -> None:
        """Adds a frame that follows all output, such as EXIT. Every later reader gets it too."""
        self._unsent.append(_Chunk(kind, self.end, payload))
        self._pump()
        self._copy(kind, payload)

    def kept(self) -> bytes:
        """Returns the latest output, as far back as it is kept."""
        chunks = (*self._unacknowledged, *self._unsent)
        return b"".join([self._replay, *(chunk.payload for chunk in chunks if chunk.kind in OUTPUT_KINDS)])

    def acknowledge(self, offset: int) -> None:
        waiting = self._unacknowledged
        while waiting and waiting[0].kind in OUTPUT_KINDS and waiting[0].end <= offset:
            self._retire(waiting.popleft())
        self._pump()
        self.on_change()

    def start_for(self, offset: int) -> int:
        """A negative offset counts back from the end."""
        return min(offset, self.end) if offset >= 0 else max(self.end + offset, 0)

    def attach(self, start: int, window: int) -> None:
        kept = [*self._take_replay(), *self._unacknowledged, *self._unsent]
        self._unacknowledged.clear()
        self._unsent.clear()
        for chunk in kept:
            cut = start - chunk.offset if chunk.kind in OUTPUT_KINDS else 0
            if cut > 0:
                self._retire(chunk._replace(payload=chunk.payload[:cut]))
                chunk = _Chunk(chunk.kind, start, chunk.payload[cut:])
            if cut <= 0 or chunk.payload:
                self._unsent.append(chunk)

        if self._acknowledged > start:
            self._send(Kind.GAP, self._acknowledged, b"")
        self._window, self._has_reader = window, True
        self._pump()
        self.on_change()

    def detach(self) -> None:
        self._has_reader = False
        self._unsent.extendleft(reversed(self._unacknowledged))
        self._unacknowledged.clear()
        self._pump()
        self.on_change()

    def discard(self) -> None:
        """Frees the output, once no reader can return."""
        self._unsent = deque(chunk for chunk in self._unsent if chunk.kind in LAST_KINDS)
        self._acknowledged, self._replay = self.end, bytearray()

    def drop_from_now_on(self) -> None:
        """Lets output flow without a reader, and keeps none of it."""
        self.discard()
        self._replay_bytes = 1
        self.on_change()

    def _copy(self, kind: Kind, payload: bytes) -> None:
        for copy in list(self.copies):
            copy(kind, payload)

    def _take_replay(self) -> list[_Chunk]:
        replay, self._replay = bytes(self._replay), bytearray()
        self._acknowledged -= len(replay)
        return [
            _Chunk(Kind.STDOUT, self._acknowledged + start, replay[start : start + _REPLAY_CHUNK])
            for start in range(0, len(replay), _REPLAY_CHUNK)
        ]

    def _retire(self, chunk: _Chunk) -> None:
        self._acknowledged = chunk.end
        if self._replay_bytes:
            self._replay += chunk.payload
            del self._replay[: -self._replay_bytes]

    def _pump(self) -> None:
        unsent = self._unsent
        if not self._has_reader:
            while self._replay_bytes and unsent and unsent[0].kind in OUTPUT_KINDS:
                self._retire(unsent.popleft())
            return

        limit = self._acknowledged + self._window
        while unsent and (unsent[0].offset < limit or unsent[0].kind not in OUTPUT_KINDS):
            self._unacknowledged.append(chunk := unsent.popleft())
            self._send(*chunk)


class Input:
    """Holds input until the stream's source takes it. The sender's window bounds how much that is."""

    def __init__(self, send: Send) -> None:
        self.waiting: deque[bytes | memoryview] = deque()
        self.received = self.delivered = 0
        self.has_ended = False
        # Whether input has come that does not follow on from the input before it.
        self.has_gap = False
        # Called when input has arrived or ended.
        self.on_change: Callable[[], None] = self.drop_waiting
        self._send = send
        self._is_discarding = False
        self._acknowledged = 0
        self._timer: asyncio.TimerHandle | None = None

    def receive(self, offset: int, data: bytes) -> None:
        # A client that reconnects resends all unacknowledged input, so skip the bytes that arrived before.
        repeated = self.received - offset
        if 0 <= repeated < len(data) and (self._is_discarding or not self.has_ended):
            self.waiting.append(data[repeated:])
            self.received += len(data) - repeated
        self.has_gap |= repeated < 0
        self.on_change()

    def end(self, offset: int = 0) -> None:
        """Ends the input, unless some of it is missing. The source must never take a part for the whole."""
        self.has_ended |= offset <= self.received
        self.has_gap |= offset > self.received
        self.on_change()

    def deliver(self, count: int) -> None:
        """Removes this many bytes from `waiting`, and acknowledges them."""
        self.delivered += count
        while self.waiting and len(self.waiting[0]) <= count:
            count -= len(self.waiting.popleft())
        if count:
            self.waiting[0] = memoryview(self.waiting[0])[count:]

        if self.delivered - self._acknowledged >= MAX_CHUNK // 4:
            self.acknowledge()
        elif self.delivered > self._acknowledged and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(ACKNOWLEDGE_SECONDS, self.acknowledge)

    def discard(self) -> None:
        """Acknowledges and drops all input from now on, even after its end, so that no sender waits for ever."""
        self._is_discarding, self.on_change = True, self.drop_waiting
        self.drop_waiting()

    def drop_waiting(self) -> None:
        self.deliver(self.received - self.delivered)

    def acknowledge(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.delivered > self._acknowledged:
            self._acknowledged = self.delivered
            self._send(Kind.STDIN_ACK, self.delivered, b"")
