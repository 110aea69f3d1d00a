"""Reads the Retry-After header of another server's response."""

import math
import time

from django.utils.http import parse_http_date_safe


def seconds_to_wait(header: str | None, *, most: int) -> int | None:
    """The header is a number of seconds or a date. Returns None if it is neither."""
    text = (header or "").strip()
    if text.isdecimal():
        seconds = float(text)
    elif moment := parse_http_date_safe(text):
        seconds = moment - time.time()
    else:
        return None
    return math.ceil(min(max(seconds, 1), most))
