"""Reads JSON from a caller, after checking that it cannot take much memory."""

import itertools
import json
import re
from typing import Any

from common.errors import ApiError

MAX_VALUES = 50_000
MAX_DEPTH = 32
# A command's 512 KiB fit. Some texts are split into words, each of which takes memory as a value does.
MAX_CHARACTERS = 750_000

_TOKEN = re.compile(r'"[^"]*"?|[\[\]{},]')


def parse_json(text: str) -> Any:
    """Like `json.loads`, it raises ValueError for what is not JSON."""
    _check_shape(text)
    return json.loads(text)


def limit_characters(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise ApiError("too_large", f"A request may hold at most {MAX_CHARACTERS:,} characters of text.")


def _check_shape(text: str) -> None:
    """Three characters can be a value, which takes thirty times that as a Python object."""
    plain = text.replace("\\\\", "_").replace('\\"', "_")
    values = depth = characters = 0
    # A value has at most four tokens. Where there are more, `json.loads` fails before it gets past these.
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
