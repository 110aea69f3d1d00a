"""Asks for a margin around a range of bytes, so that a secret at its edge is seen whole, and cuts the margin off."""

import re
from http import HTTPStatus

from hypervisor.protocol.http_relay import Headers, header, without

_RANGE = re.compile(rb"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")
_CONTENT_RANGE = re.compile(rb"bytes (\d{1,19})-(\d{1,19})/(\d{1,19}|\*)")


class WidenedRange:
    def __init__(self, asked: re.Match[bytes], margin: int) -> None:
        self._first, self._last, self._suffix = (int(each) if each else None for each in asked.groups())
        self._margin = margin
        self._to_skip, self._to_keep = 0, 2**63

    @classmethod
    def of(cls, headers: Headers, margin: int) -> "WidenedRange | None":
        """Returns None for anything but a single range. A server may answer any range with the whole body."""
        asked = _RANGE.fullmatch(header(headers, b"range"))
        is_backwards = asked and asked[2] and int(asked[2]) < int(asked[1])
        return cls(asked, margin) if asked and not is_backwards else None

    @property
    def request_header(self) -> tuple[bytes, bytes]:
        if self._first is None:
            return b"Range", b"bytes=-%d" % ((self._suffix or 0) + self._margin)
        last = b"" if self._last is None else b"%d" % (self._last + self._margin)
        return b"Range", b"bytes=%d-%s" % (max(self._first - self._margin, 0), last)

    def narrow(self, headers: Headers) -> tuple[int, Headers]:
        """Takes the headers of a partial response, and returns the status and the headers for the client's range."""
        if not (given := _CONTENT_RANGE.fullmatch(header(headers, b"content-range"))):
            return HTTPStatus.PARTIAL_CONTENT, headers
        start, end = int(given[1]), int(given[2])
        first = max(start, end + 1 - (self._suffix or 0) if self._first is None else self._first)
        last = end if self._last is None else min(self._last, end)
        self._to_skip, self._to_keep = first - start, max(last - first + 1, 0)

        span = b"%d-%d" % (first, last) if self._to_keep else b"*"
        headers = [
            *without(headers, b"content-range", b"content-length", b"transfer-encoding"),
            (b"Content-Range", b"bytes %s/%s" % (span, given[3])),
            (b"Content-Length", b"%d" % self._to_keep),
        ]
        return (
            HTTPStatus.PARTIAL_CONTENT if self._to_keep else HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE,
            headers,
        )

    def trim(self, data: bytes) -> bytes:
        kept = data[self._to_skip : self._to_skip + self._to_keep]
        self._to_skip, self._to_keep = max(self._to_skip - len(data), 0), self._to_keep - len(kept)
        return kept
