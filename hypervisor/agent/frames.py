"""The frames that the host daemon and the agent exchange. Both sides use this module.

A frame is a header, a payload and one closing byte. A serial line keeps half-sent frames when the
daemon dies, so the next daemon opens with `FILLER_LENGTH` zeros. They complete any half frame, which is dropped
for lack of its closing byte, and zeros between frames are skipped.
"""

import enum
import struct
from collections.abc import Iterator
from typing import NamedTuple

VERSION = 2

MAX_PAYLOAD = 1024 * 1024
MAX_CHUNK = 256 * 1024
OUTPUT_WINDOW = 2 * 1024 * 1024
# Small, so that Ctrl-C shows its effect soon after a flood.
TERMINAL_WINDOW = 128 * 1024
INPUT_WINDOW = 1024 * 1024

# The offset of a reply that is bytes, and not JSON.
RAW = 1
# On which the agent says that git is waiting for a connection.
GIT_CHANNEL = bytes(16)

_HEADER = struct.Struct(">B16sQI")
_CLOSER = b"\n"
FILLER_LENGTH = _HEADER.size + MAX_PAYLOAD + 1


class Kind(enum.IntEnum):
    HELLO = 1  # Both ways. The agent echoes the channel, which marks where fresh frames begin.
    CALL = 2  # To the agent: a line of JSON with an operation and its arguments, and then any data.
    REPLY = 3  # JSON with a result or an error.
    STDOUT = 4  # Output at `offset`. Both streams count in one offset.
    STDERR = 5
    EXIT = 6  # JSON with the command's outcome, after its last byte.
    OUTPUT_ACK = 7  # To the agent: output before `offset` is safe.
    STDIN = 8  # To the agent: input at `offset`.
    STDIN_END = 9
    STDIN_ACK = 10
    RELEASE = 11  # To the agent: the outcome is recorded, so forget the command.
    RESEND = 12  # To the agent: the log ends at `offset`, so send again what follows.
    GIT_REQUEST = 13  # To the daemon, on the channel of zeros: a connection waits for the git proxy.


class Frame(NamedTuple):
    kind: Kind
    channel: bytes
    offset: int = 0
    payload: bytes = b""

    def encode(self) -> bytes:
        header = _HEADER.pack(self.kind, self.channel, self.offset, len(self.payload))
        return b"".join((header, self.payload, _CLOSER))


class ProtocolError(Exception):
    """The other side sent something that the protocol does not allow."""


class Decoder:
    """Holds at most one unfinished frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        self._buffer += data
        while True:
            if self._buffer.startswith(b"\0"):
                self._buffer = self._buffer.lstrip(b"\0")
            if len(self._buffer) < _HEADER.size:
                return

            number, channel, offset, length = _HEADER.unpack_from(self._buffer)
            if number > len(Kind):
                raise ProtocolError(f"a frame of unknown kind {number}")
            if length > MAX_PAYLOAD:
                raise ProtocolError(f"a frame of {length} bytes")

            end = _HEADER.size + length
            if len(self._buffer) <= end:
                return

            payload = bytes(memoryview(self._buffer)[_HEADER.size : end])
            whole = self._buffer[end] == _CLOSER[0]
            del self._buffer[: end + 1]
            if whole:
                yield Frame(Kind(number), channel, offset, payload)
