"""The frames that the host daemon and the agent exchange. Both sides use this module.

A frame is a header, a payload and one closing byte. A serial line keeps a half-sent frame when the daemon
dies, so the next daemon first sends `FILLER_LENGTH` zeros. The zeros complete the half frame, which the
decoder drops because it has no closing byte. The decoder skips zeros between frames.
"""

import enum
import struct
from collections.abc import Iterator
from typing import NamedTuple

VERSION = 2

MAX_PAYLOAD = 1024 * 1024
MAX_CHUNK = 256 * 1024
OUTPUT_WINDOW = 2 * 1024 * 1024
# This window is small so that Ctrl-C takes visible effect soon after a flood of output.
TERMINAL_WINDOW = 128 * 1024
INPUT_WINDOW = 1024 * 1024

# A REPLY frame with this offset carries raw bytes instead of JSON.
RAW = 1
# The channel on which the agent sends git connection requests.
GIT_CHANNEL = bytes(16)

_HEADER = struct.Struct(">B16sQI")
_CLOSER = b"\n"
FILLER_LENGTH = _HEADER.size + MAX_PAYLOAD + 1


class Kind(enum.IntEnum):
    HELLO = 1  # Both ways. The agent echoes the channel, which marks where new frames begin.
    CALL = 2  # To the agent: a line of JSON with an operation and its arguments, followed by any data.
    REPLY = 3  # JSON with a result or an error.
    STDOUT = 4  # Output at `offset`. Stdout and stderr share one offset counter.
    STDERR = 5
    EXIT = 6  # JSON with the command's outcome, after its last byte.
    OUTPUT_ACK = 7  # To the agent: output before `offset` is stored, and need not be kept.
    STDIN = 8  # To the agent: input at `offset`.
    STDIN_END = 9
    STDIN_ACK = 10
    RELEASE = 11  # To the agent: the outcome is recorded, so forget the command.
    RESEND = 12  # To the agent: the log ends at `offset`, so resend what follows.
    GIT_REQUEST = 13  # To the daemon, on GIT_CHANNEL: a connection is waiting for the git proxy.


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
    """Splits a byte stream into frames. The decoder buffers at most one unfinished frame."""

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
