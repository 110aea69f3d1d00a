"""Reads durations, days and disk sizes as people type them, and writes them back."""

import math
import re
from datetime import date

from common.refusals import Refusal, quoted

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?"
_PART = re.compile(rf"({_NUMBER}) ?(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) ?")
_DISK = re.compile(r"([0-9]{1,9})(?:\.0+)? ?(?:g|gb|gi|gib|(t|tb|ti|tib))?")


def parse_seconds(value: str | float, *, field: str, least: float, most: float) -> float:
    """A bare number is seconds."""
    seconds = _read_duration(value.strip().lower()) if isinstance(value, str) else value
    if seconds is None or (isinstance(seconds, float) and not math.isfinite(seconds)):
        message = f"{quoted(value)} is not a duration. Write the {field} like 90s, 30m, 1h30m or 2d."
        raise Refusal("invalid", message, field=field)
    if not least <= seconds <= most:
        message = (
            f"The {field} must be from {format_seconds(least)} to {format_seconds(most)}, not "
            f"{quoted(value)}."
        )
        raise Refusal("invalid", message, field=field)
    return seconds


def parse_gib(value: str | int, *, least: int, most: int, field: str = "disk") -> int:
    match = _DISK.fullmatch(str(value).strip().lower())
    gib = int(match[1]) * (1024 if match[2] else 1) if match else 0
    if not match or not least <= gib <= most:
        message = (
            f"The {field} is a whole number of GiB from {least} to {most:,}, like 20 or 20GiB, not "
            f"{quoted(value)}."
        )
        raise Refusal("invalid", message, field=field)
    return gib


def parse_day(text: str) -> date:
    try:
        if 2000 <= (day := date.fromisoformat(text.strip())).year < 3000:
            return day
    except ValueError:
        pass
    raise Refusal("invalid", f"{quoted(text)} is not a date. Write it like 2027-03-31.")


def format_seconds(seconds: float) -> str:
    """In the form that `parse_seconds` reads: 5400 is "1h30m"."""
    if seconds < 60:
        return f"{seconds:g}s"

    parts, rest = [], int(seconds)
    for unit, length in _UNIT_SECONDS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)


def _read_duration(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or len(text) > 100 or _PART.sub("", text):
        return None
    return sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in _PART.findall(text))
