"""Parses a caller's JSON, after checking that parsing it cannot take much memory."""

import itertools
import json
import re
from typing import Any

from common.errors import ApiError

MAX_VALUES = 50_000
MAX_DEPTH = 32
# Enough for a command's 512 KiB. Some texts are split into words, and each word takes as much memory as a value.
MAX_CHARACTERS = 750_000

_TOKEN = re.compile(r'"[^"]*"?|[\[\]{},]')


def parse_json(text: str) -> Any:
    """Raises ValueError for invalid JSON, as `json.loads` does."""
    _check_shape(text)
    return json.loads(text)


def limit_characters(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise ApiError("too_large", f"A request may hold at most {MAX_CHARACTERS:,} characters of text.")


def _check_shape(text: str) -> None:
    """Limits the number and depth of values. Three characters of JSON can take thirty times that as a Python object."""
    plain = text.replace("\\\\", "_").replace('\\"', "_")
    values = depth = characters = 0
    # A value has at most four tokens. If the text has more tokens than are checked here, `json.loads` fails before it
    # reaches the unchecked ones.
    for token in itertools.islice(_TOKEN.finditer(plain), 5 * MAX_VALUES):
        start, end = token.span()
        if (first := plain[start]) == '"':
            characters += end - start - len('""')
            continue
        values += first in "[{,"
        depth += (first in "[{") - (first in "]}")
        if values > MAX_VALUES:
            raise ApiError("too_large", f"A request may hold at most {MAX_VALUES:,} fields and items in all.")
        if depth > MAX_DEPTH:
            raise ApiError("invalid", f"A request may be nested at most {MAX_DEPTH} levels deep.")
    # An escape like \u00e9 is six characters for one.
    limit_characters(characters - 5 * plain.count("\\u"))
