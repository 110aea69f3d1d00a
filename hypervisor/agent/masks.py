"""Masks secrets: a variable's value is replaced with its name, and a token with its prefix.

The agent masks a task's output with this module and the portal masks a command's text, so both hide the same
things.
"""

import binascii
import json
import os
import re
from collections.abc import Iterable, Mapping

# Masking shorter values, such as `1` or `true`, would hide ordinary text.
SHORTEST_SECRET = 8

# Sandglass sets these variables itself, and their values are not secret.
_PUBLIC = {"COLORTERM", "TERM", *(f"SANDGLASS_{n}" for n in ("BRANCH", "PROMPT", "REPO_URL", "SANDBOX_ID"))}
_TOKEN = rb"sgl_[0-9a-f]{48}"
_TOKEN_SHOWN = "sgl_…".encode()
_TOKEN_BEGINNING = re.compile(rb"s(?:g(?:l(?:_[0-9a-f]{0,47})?)?)?\Z")


def secrets_in(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    """Maps each common encoding of each secret value to the text that replaces it."""
    return {
        spelling: os.fsencode(f"${name}")
        for name, value in variables.items()
        if name not in _PUBLIC and len(value) >= SHORTEST_SECRET
        for spelling in spellings_of(value)
    }


def spellings_of(value: str) -> list[bytes]:
    texts = [
        value,
        # Each line is masked separately, because a shell may split the value or a log may prefix its lines.
        *(line.strip() for line in value.splitlines()),
        value.replace("'", "'\\''"),
        value.replace("'", "'\"'\"'"),
        re.sub(r'["$\\`]', r"\\\g<0>", value),
        # The escaping that `printf %q` uses.
        re.sub(r"[] !\"$&'()*,;<>?[\\^`{|}]", r"\\\g<0>", value),
        in_json := json.dumps(value)[1:-1],
        in_json.replace("/", "\\/"),
        json.dumps(value, ensure_ascii=False)[1:-1],
    ]
    data = os.fsencode(value)
    spellings = [*map(os.fsencode, texts), *_in_urls(data), *_in_base64(data)]
    return [spelling for spelling in spellings if len(spelling) >= SHORTEST_SECRET]


def unfinished_from(data: bytes, secrets: Iterable[bytes], start: int, end: int) -> int:
    """Returns where the longest suffix of `data` begins that is also a prefix of a secret, or else `end`."""
    view = memoryview(data)
    for secret in secrets:
        at = data.find(secret[0], max(start, len(data) - len(secret) + 1), end)
        while at >= 0 and not secret.startswith(view[at:]):
            at = data.find(secret[0], at + 1, end)
        end = at if at >= 0 else end
    return end


def _in_urls(data: bytes) -> list[bytes]:
    """Returns the URL encodings of a value. Libraries differ in which punctuation they escape, and in `+` for space."""
    quoted = [
        re.sub(rb"[^\w.~%s-]" % plain, lambda match: b"%%%02X" % match[0][0], data)
        for plain in (b"", b"/", b"!'()*")
    ]
    return [*quoted, quoted[0].replace(b"%20", b"+")]


def _in_base64(data: bytes) -> list[bytes]:
    """Returns the three forms that a value can take inside longer base64 text, such as Basic authentication.

    The characters at each edge depend on the neighbouring text, so they are left out.
    """
    return [
        binascii.b2a_base64(bytes(before) + data)[(0, 2, 3)[before] : (before + len(data)) * 4 // 3]
        for before in range(3)
    ]


class Mask:
    """Masks one stream. The result does not depend on where the stream is split into chunks."""

    def __init__(self, secrets: Mapping[bytes, bytes]) -> None:
        self._secrets = secrets
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile(b"|".join([*map(re.escape, longest_first), _TOKEN]))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Returns masked data, holding back any suffix that the next chunk could complete into a secret."""
        data, parts, position = self._held + chunk, [], 0
        undecided = self._undecided_from(data, 0)
        while (match := self._pattern.search(data, position)) and match.start() < undecided:
            parts += [data[position : match.start()], self._shown(match)]
            position = match.end()
            if position > undecided:
                undecided = self._undecided_from(data, position)

        self._held = data[undecided:]
        return b"".join([*parts, data[position:undecided]])

    def finish(self, chunk: bytes = b"") -> bytes:
        data, self._held = self._held + chunk, b""
        return self._pattern.sub(self._shown, data)

    def _shown(self, match: re.Match[bytes]) -> bytes:
        return self._secrets.get(match[0], _TOKEN_SHOWN)

    def _undecided_from(self, data: bytes, start: int) -> int:
        token = _TOKEN_BEGINNING.search(data, max(start, len(data) - 64))
        return unfinished_from(data, self._secrets, start, token.start() if token else len(data))
