"""The frames that carry streams, from the portal to the host daemon and from the daemon to the agent.

A frame is a header, a payload and one closing byte. A serial line keeps a half-sent frame when the daemon
dies, so the next daemon first sends `FILLER_LENGTH` zeros. The zeros complete the half frame, which the
agent drops because it has no closing byte. The decoder skips zeros between frames.

A *channel* is one attachment to a stream. Whoever sends OPEN chooses the channel's 16 random bytes, and the other
side ends the channel with EXIT or ERROR. A simple call is a channel that gets nothing but its EXIT.
"""

import enum
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

# Saved memory holds the agent that it was saved with, so a new version costs every paused sandbox its processes.
VERSION = 6

MAX_PAYLOAD = 1024 * 1024
MAX_CHUNK = 256 * 1024
# The most streams that one sandbox can have open.
MAX_STREAMS = 2048

# A window is the number of bytes that may be unacknowledged in one direction.
WINDOW = 1024 * 1024
LARGE_WINDOW = 4 * 1024 * 1024
# This window is small so that Ctrl-C takes visible effect soon after a flood of output.
TERMINAL_WINDOW = 128 * 1024

# A CLOSE frame with this offset says that nobody will attach to the stream again.
FOR_GOOD = 1
# The channel of a frame that is about no stream.
NO_CHANNEL = bytes(16)

_HEADER = struct.Struct(">B16sQI")
_CLOSER = b"\n"
_ZEROS = re.compile(rb"\0*")
_MAX_PARTS = 64
FILLER_LENGTH = _HEADER.size + MAX_PAYLOAD + 1


class Kind(enum.IntEnum):
    HELLO = 1  # Both ways. The agent echoes the channel, which marks where new frames begin.
    GIT_REQUEST = 2  # From the guest: a connection is waiting for the git proxy.

    # Towards the guest
    OPEN = 3  # A line of JSON that says what to open, followed by any data.
    STDIN = 4  # Input at `offset`.
    STDIN_END = 5  # Input ends at `offset`.
    OUTPUT_ACK = 6  # Output before `offset` need not be kept.
    SIGNAL = 7  # `offset` is the signal's number.
    RESIZE = 8  # `offset` holds the rows above the 16 bits of the columns.
    CLOSE = 9  # Detaches from the stream.

    # From the guest
    OPENED = 10  # JSON about the stream. Output will begin at `offset`.
    STDOUT = 11  # Output at `offset`. Stdout and stderr share one offset counter.
    STDERR = 12
    GAP = 13  # Output before `offset` is no longer kept.
    OUTPUT_END = 14  # There is no more output, but input is still read.
    STDIN_ACK = 15  # Input before `offset` has been delivered.
    EXIT = 16  # JSON with the result, after the last byte of output.
    ERROR = 17  # JSON with a code and a message.

    # Around a save of the machine, so that no frame is on its way meanwhile
    HOLD = 18  # Both ways. The agent echoes it, and then neither side sends anything.
    RELEASE = 19  # Towards the guest. Both sides send what they have held back.


OUTPUT_KINDS = (Kind.STDOUT, Kind.STDERR)
LAST_KINDS = (Kind.EXIT, Kind.ERROR)

_KINDS = {kind.value: kind for kind in Kind}


class Frame(NamedTuple):
    kind: Kind
    channel: bytes
    offset: int = 0
    payload: bytes = b""

    def parts(self) -> tuple[bytes, bytes, bytes]:
        return _HEADER.pack(self.kind, self.channel, self.offset, len(self.payload)), self.payload, _CLOSER

    def encode(self) -> bytes:
        return b"".join(self.parts())


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


class Decoder:
    """Splits a byte stream into frames. It buffers at most one unfinished frame, and copies a payload only once."""

    def __init__(self, *, expects_filler: bool = False) -> None:
        self._expects_filler = expects_filler
        self._half_header = b""
        self._header: tuple[Kind, bytes, int] | None = None
        self._parts: list[bytes | memoryview] = []
        self._missing = 0

    def feed(self, data: bytes) -> Iterator[Frame]:
        data, self._half_header = self._half_header + data, b""
        view, position = memoryview(data), 0
        while position < len(data):
            if self._header is None:
                if not data[position]:
                    position = _ZEROS.match(data, position).end()  # type: ignore[union-attr]
                if len(data) - position < _HEADER.size:
                    self._half_header = data[position:]
                    return
                self._read_header(data, position)
                position += _HEADER.size

            self._add(part := view[position : position + self._missing])
            position += len(part)
            if position < len(data):
                assert self._header
                frame = Frame(*self._header, b"".join(self._parts))
                self._header, self._parts = None, []
                position += 1
                if data[position - 1] == _CLOSER[0]:
                    yield frame
                elif not self._expects_filler:
                    raise ProtocolError("a frame without its closing byte")

    def _read_header(self, data: bytes, position: int) -> None:
        number, channel, offset, self._missing = _HEADER.unpack_from(data, position)
        if number not in _KINDS:
            raise ProtocolError(f"a frame of unknown kind {number}")
        if self._missing > MAX_PAYLOAD:
            raise ProtocolError(f"a frame of {self._missing} bytes")
        self._header = (_KINDS[number], channel, offset)

    def _add(self, part: memoryview) -> None:
        self._missing -= len(part)
        self._parts.append(part)
        # A payload that arrives a byte at a time must not cost an object for each byte.
        if len(self._parts) > _MAX_PARTS:
            self._parts = [b"".join(self._parts)]
