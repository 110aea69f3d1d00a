"""Parses git's packets, and holds the rule that a sandbox may push only to its own branch.

The proxy has to understand only a small part of git's wire format. See gitprotocol-pack(5).
"""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from common.errors import ApiError

FLUSH = b"0000"
MAX_PUSH_HEAD_BYTES = 1024 * 1024

_ID = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_UPDATE = re.compile(rb"%b (%b) ([^\0\n ]+)(?:\0([ -~]*))?\n?" % (_ID, _ID))
_SHALLOW = re.compile(rb"shallow %b\n?" % _ID)


class Packets:
    """Reads packets from the start of a stream, and can then pass on the rest of the stream unparsed."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()

    async def read(self) -> bytes | None:
        """Returns the next packet's data, or None for a flush packet."""
        digits = await self._take(4)
        if digits == FLUSH:
            return None
        if not re.fullmatch(rb"[0-9a-f]{4}", digits) or int(digits, 16) <= 4:
            raise _not_git()
        return await self._take(int(digits, 16) - 4)

    async def rest(self) -> AsyncIterator[bytes]:
        yield bytes(self._buffer)
        async for chunk in self._chunks:
            yield chunk

    async def _take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            try:
                self._buffer += await anext(self._chunks)
            except StopAsyncIteration:
                raise _not_git() from None
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken


@dataclass
class Push:
    """The part of a push that comes before the objects."""

    head: bytearray = field(default_factory=bytearray)
    # Each item is a ref and its new commit.
    updates: list[tuple[bytes, bytes]] = field(default_factory=list)
    capabilities: set[bytes] = field(default_factory=set)

    def blocking_reason(self, branch: str) -> str | None:
        # At some git hosts, a push option can change the repository's settings or merge a branch.
        if b"push-options" in self.capabilities:
            return "a sandbox cannot send push options"
        if any(ref != f"refs/heads/{branch}".encode() for ref, _ in self.updates):
            return f"this sandbox may push only to {branch}"
        if any(not commit.strip(b"0") for _, commit in self.updates):
            return "a sandbox cannot delete its branch"
        return None

    def rejection(self, why: str) -> bytes:
        """Builds the response that makes git print `why` beside each ref."""
        lines = [b"unpack ok\n", *(b"ng %b %b\n" % (ref[:1000], why.encode()) for ref, _ in self.updates)]
        report = [*map(packet, lines), FLUSH]
        if b"side-band-64k" in self.capabilities:
            report = [*(packet(b"\1" + each) for each in report), FLUSH]
        return b"".join(report)


async def read_push(packets: Packets) -> Push:
    """Rejects any unknown line, so that the git host cannot find a ref update that this parser missed."""
    push = Push()
    while (line := await packets.read()) is not None:
        push.head += packet(line)
        if len(push.head) > MAX_PUSH_HEAD_BYTES:
            raise ApiError("too_large", "That push names too many refs. Push this sandbox's branch alone.")
        if update := _UPDATE.fullmatch(line):
            push.updates.append((update[2], update[1]))
            push.capabilities.update((update[3] or b"").split())
        elif not _SHALLOW.fullmatch(line):
            raise ApiError("forbidden", "The git proxy passes on only plain pushes, and no signed ones.")
    push.head += FLUSH
    return push


def packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)


def _not_git() -> ApiError:
    return ApiError("invalid", "What arrived is not git's protocol.")
