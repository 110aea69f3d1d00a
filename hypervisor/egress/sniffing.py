"""Tells a connection's protocol from its first bytes, and the name that a TLS client asks for."""

import contextlib
import re
import ssl

from hypervisor.egress.routes import Protocol, clean_name

# A ClientHello or a request line that is longer than this is garbled.
MAX_BYTES = 32 * 1024

_TLS_HANDSHAKE = b"\x16\x03"
_METHOD = re.compile(rb"[\w!#$%&'*+.^`|~-]*(\s|\Z)")
_HTTP_2 = b"PRI * HTTP/2.0\r"

_names: list[str | None] = []


def _note_name(connection: object, name: str | None, context: object) -> int:
    _names.append(name)
    return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR


# OpenSSL reads the ClientHello, and the handshake is given up as soon as it has found the name.
_reader = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
_reader.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
_reader.set_ciphers("ALL:@SECLEVEL=0")
_reader.sni_callback = _note_name


def sniff(data: bytes) -> tuple[Protocol, str] | None:
    """Returns None if it takes more bytes to tell."""
    found = _sniff_tls(data) if _TLS_HANDSHAKE.startswith(data[:2]) else _sniff_text(data)
    return ("garbled", "") if found is None and len(data) > MAX_BYTES else found


def _sniff_tls(data: bytes) -> tuple[Protocol, str] | None:
    _names.clear()
    (incoming := ssl.MemoryBIO()).write(data)
    with contextlib.suppress(ssl.SSLError):
        try:
            _reader.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
        except ssl.SSLWantReadError:
            return None

    if _names == [None]:
        return "tls", ""
    return ("tls", name) if _names and (name := clean_name(_names[0] or "")) else ("garbled", "")


def _sniff_text(data: bytes) -> tuple[Protocol, str] | None:
    """Whatever a lenient server might take for a request counts as HTTP."""
    line, is_whole, _ = data.lstrip().partition(b"\n")
    if line == _HTTP_2:
        return "garbled", ""
    if not _METHOD.match(line):
        return "other", ""
    if not is_whole:
        return None
    return "http" if re.search(rb"\sHTTP/", line, re.IGNORECASE) else "other", ""
