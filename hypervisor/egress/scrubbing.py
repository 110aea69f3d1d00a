"""Takes secrets out of what a server sends back. Asterisks take their place, so that every length stays as it is."""

import html
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from http import HTTPStatus

import h11

from hypervisor.agent.masks import spellings_of, unfinished_from
from hypervisor.egress.ranges import WidenedRange
from hypervisor.protocol.http_relay import AnyResponse, Headers, ResponseEditor, header, headers_of, without
from hypervisor.protocol.wires import CHUNK_BYTES

# Servers also put such things as a character set in Content-Encoding.
_NO_ENCODINGS = (b"", b"identity", b"none", b"binary", b"utf-8", b"utf8", b"aws-chunked")


class Uncheckable(OSError):
    """The response is in a form that could hide a secret. The text is a sentence for the sandbox's user."""


class Scrubber:
    """Scrubs one stream. The result does not depend on where the stream is split into chunks."""

    def __init__(self, values: Iterable[str]) -> None:
        self._spellings = sorted(
            {each for value in values for each in _spellings(value)}, key=len, reverse=True
        )
        self._held = b""
        self.has_found = False

    @property
    def longest(self) -> int:
        return len(self._spellings[0])

    def scrub(self, data: bytes) -> bytes:
        scrubbed = data
        for spelling in self._spellings:
            scrubbed = scrubbed.replace(spelling, b"*" * len(spelling))
        self.has_found |= scrubbed != data
        return scrubbed

    def feed(self, chunk: bytes) -> bytes:
        """Holds back only what the next chunk could complete into a secret, so a stream of events is not delayed."""
        data = self.scrub(self._held + chunk)
        end = unfinished_from(data, self._spellings, 0, len(data))
        self._held = data[end:]
        return data[:end]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


class ScrubbingEditor(ResponseEditor):
    """Scrubs a response as it is encoded."""

    def __init__(self, scrubber: Scrubber) -> None:
        self.scrubber = scrubber

    def head(self, response: AnyResponse) -> AnyResponse:
        return self._with(response, response.status_code, headers_of(response))

    def body(self, data: bytes) -> Iterable[bytes]:
        return (self.scrubber.feed(data),)

    def end(self) -> bytes:
        return self.scrubber.finish()

    def _with(self, response: AnyResponse, status: int, headers: Headers) -> AnyResponse:
        scrub = self.scrubber.scrub
        return type(response)(
            status_code=status,
            reason=scrub(response.reason) if status == response.status_code else HTTPStatus(status).phrase,
            headers=[(scrub(name), scrub(value)) for name, value in headers],
        )


class DecodingEditor(ScrubbingEditor):
    """Also sees through compression and ranges, with which a client could have an echo pass unnoticed."""

    def __init__(self, scrubber: Scrubber, method: bytes, widened: WidenedRange | None) -> None:
        super().__init__(scrubber)
        self._method, self._widened = method, widened
        self._inflater: zlib._Decompress | None = None
        self._is_inside_stream = False
        # Only for a file that is stored compressed, whose bytes must not change: the end of what has arrived.
        self._stored_tail: bytes | None = None

    def head(self, response: AnyResponse) -> AnyResponse:
        # An alternative service would lead the client around the proxy.
        status, headers = response.status_code, without(headers_of(response), b"alt-svc")
        if header(headers, b"sec-websocket-extensions"):
            raise Uncheckable("The server chose a WebSocket extension that it was not offered.")

        encoding = header(headers, b"content-encoding").lower()
        has_body = isinstance(response, h11.Response) and self._method != b"HEAD" and status not in (204, 304)
        if has_body and encoding not in _NO_ENCODINGS:
            if encoding not in (b"gzip", b"x-gzip", b"deflate") or status == HTTPStatus.PARTIAL_CONTENT:
                raise Uncheckable(
                    "The server encoded its response, though asked not to, in a way that hides it."
                )
            self._inflater = _new_inflater()
            if header(headers, b"last-modified"):
                self._stored_tail = b""
            else:
                headers = without(headers, b"content-encoding", b"content-length")
        if self._widened and status == HTTPStatus.PARTIAL_CONTENT:
            status, headers = self._widened.narrow(headers)
        return self._with(response, status, headers)

    def body(self, data: bytes) -> Iterator[bytes]:
        for chunk in self._inflate(data):
            scrubbed = self.scrubber.feed(chunk)
            if self._stored_tail is None:
                yield self._trim(scrubbed)
            elif self.scrubber.has_found:
                raise Uncheckable("The server's compressed file has a secret in it.")
        if self._stored_tail is not None:
            # The tail may have the beginning of a secret.
            data = self._stored_tail + data
            self._stored_tail = data[-CHUNK_BYTES:]
            yield data[:-CHUNK_BYTES]

    def end(self) -> bytes:
        if self._stored_tail is not None:
            return self._stored_tail
        if self._is_inside_stream:
            raise Uncheckable("The server's compressed response is not whole.")
        return self._trim(self.scrubber.finish())

    def _trim(self, data: bytes) -> bytes:
        return self._widened.trim(data) if self._widened else data

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        if self._inflater is None:
            yield data
            return
        try:
            while (chunk := self._inflater.decompress(data, CHUNK_BYTES)) or self._inflater.unused_data:
                yield chunk
                data = self._inflater.unconsumed_tail
                if self._inflater.unused_data:
                    data, self._inflater = self._inflater.unused_data, _new_inflater()
            self._is_inside_stream = not self._inflater.eof
        except zlib.error:
            raise Uncheckable("The server's response cannot be decompressed.") from None


def _new_inflater() -> "zlib._Decompress":
    """Accepts both gzip's header and zlib's."""
    return zlib.decompressobj(32 + zlib.MAX_WBITS)


@lru_cache(256)
def _spellings(value: str) -> frozenset[bytes]:
    return frozenset({value.encode(), html.escape(value).encode(), *spellings_of(value)})
