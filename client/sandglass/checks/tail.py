"""Keeps the end of a step's output, for a report that may be posted in public."""

import re
from collections.abc import Mapping

from sandglass.checks.report import as_plain_text

KEPT_BYTES = 4000
SHORTEST_SECRET = 8


class Tail:
    """Replaces each variable's value with its name before cutting, so the cut cannot expose part of a secret."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._names = {
            value.encode(errors="surrogateescape"): f"${name}".encode(errors="replace")
            for name, value in variables.items()
            if len(value) >= SHORTEST_SECRET
        }
        # Enough to hold the whole of a value that reaches into the last KEPT_BYTES.
        self._buffer_bytes = KEPT_BYTES + max(map(len, self._names), default=0)
        self._end = b""

    def add(self, data: bytes) -> None:
        self._end = (self._end + data)[-self._buffer_bytes :]

    def as_text(self) -> str:
        position, parts = max(len(self._end) - KEPT_BYTES, 0), []
        values = b"|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        for found in re.finditer(values, self._end) if values else ():
            if found.end() > position:
                parts += [self._end[position : found.start()], self._names[found[0]]]
                position = found.end()
        return as_plain_text(b"".join([*parts, self._end[position:]]))
