"""What the egress proxy makes of a connection's first bytes, and of a response, wherever they are cut."""

import contextlib
import gzip
import random
import ssl

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypervisor.egress.ranges import WidenedRange
from hypervisor.egress.scrubbing import DecodingEditor, Scrubber, Uncheckable
from hypervisor.egress.sniffing import MAX_BYTES, sniff

VALUE = "abcabcabd"


def client_hello(name):
    outgoing, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def test_a_name_is_found_only_in_a_whole_client_hello_however_it_is_split_into_records():
    hello = client_hello("API.example.com")
    in_records = b"".join(
        hello[:3] + bytes([0, len(part := hello[n : n + 50])]) + part for n in range(5, len(hello), 50)
    )

    for data in (hello, in_records):
        assert {sniff(data[:count]) for count in range(1, len(data), 7)} == {None}
        assert sniff(data) == ("tls", "api.example.com")
    assert sniff(client_hello(None)) == ("tls", "")
    assert sniff(hello[:5] + bytes(len(hello) - 5)) == sniff(client_hello("11.0.0.0x1")) == ("garbled", "")


@pytest.mark.parametrize(
    ("data", "protocol"),
    [
        (b"GET / HTTP/1.1\r\n", "http"),
        (b"\r\n\r\nget\t/  http/1.0\n", "http"),
        (b"GET / HTTP/1.1", None),
        (b"\n" * MAX_BYTES + b"GET", "garbled"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", "other"),
        (b"*1\r\n$4\r\nPING\r\n", "other"),
        (b"\0\0\0\x08\x04\xd2\x16\x2f", "other"),
        (b"PRI * HTTP/2.0\r\n\r\nSM", "garbled"),
    ],
    ids=range(8),
)
def test_whatever_a_server_might_take_for_http_is_http(data, protocol):
    assert sniff(data) == (protocol and (protocol, ""))


@given(
    st.lists(st.sampled_from([VALUE, "abc", "ab", "d", "x"]), max_size=12).map("".join), st.integers(1, 12)
)
def test_scrubbing_does_not_depend_on_the_chunks(text, size):
    scrubber, data = Scrubber([VALUE]), text.encode()

    passed = (
        b"".join(scrubber.feed(data[n : n + size]) for n in range(0, len(data), size)) + scrubber.finish()
    )

    assert passed == data.replace(VALUE.encode(), b"*" * len(VALUE))


def test_a_file_that_is_stored_compressed_keeps_its_bytes_and_no_broken_stream_passes_as_whole():
    def passed(body, *headers):
        editor = DecodingEditor(Scrubber([VALUE]), b"GET", None)
        editor.head(h11.Response(status_code=200, headers=[("Content-Encoding", "gzip"), *headers]))
        parts = [part for n in range(0, len(body), 50_000) for part in editor.body(body[n : n + 50_000])]
        return b"".join([*parts, editor.end()])

    content, stored = random.Random(1).randbytes(400_000), ("Last-Modified", "Mon, 04 Jan 2027 12:00:00 GMT")
    packed = gzip.compress(content, 1)

    assert (passed(packed, stored), passed(packed), passed(b"")) == (packed, content, b"")
    with pytest.raises(Uncheckable, match="has a secret"):
        passed(gzip.compress(content + VALUE.encode(), 1), stored)
    with pytest.raises(Uncheckable, match="not whole"):
        passed(packed[:-10])


@given(st.integers(0, 39), st.integers(0, 50), st.integers(1, 9))
def test_a_range_is_whole_after_its_margin_is_cut_off(first, length, size):
    body = bytes(range(40))
    widened = WidenedRange.of([(b"Range", b"bytes=%d-%d" % (first, first + length))], 7)
    start, end = map(int, widened.request_header[1][6:].split(b"-"))
    sent = body[start : end + 1]

    status, headers = widened.narrow([(b"Content-Range", b"bytes %d-%d/40" % (start, start + len(sent) - 1))])
    kept = b"".join(widened.trim(sent[n : n + size]) for n in range(0, len(sent), size))

    assert (status, kept) == (206, body[first : first + length + 1])
    assert dict(headers)[b"Content-Range"] == b"bytes %d-%d/40" % (first, first + len(kept) - 1)
