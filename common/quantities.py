"""Reads durations, days, times and disk sizes as people type them, and writes them back."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta

from common.errors import ApiError, quoted

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_UNIT_NAMES = {
    365 * 86400: "y yr yrs year years",
    30 * 86400: "mo month months",
    7 * 86400: "w wk wks week weeks",
    86400: "d day days",
    3600: "h hr hrs hour hours",
    60: "m min mins minute minutes",
    1: "s sec secs second seconds",
}
_SECONDS_OF_NAME = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?"
_PART = re.compile(rf"({_NUMBER}) ?({'|'.join(_SECONDS_OF_NAME)})(?![a-z]) ?")
_DAY = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})")
_DISK = re.compile(r"([0-9]{1,9})(?:\.0+)? ?(?:g|gb|gi|gib|(t|tb|ti|tib))?")


def parse_seconds(value: str | float, *, field: str, least: float, most: float) -> float:
    """Parses a duration. A bare number means seconds, though the CLI asks a person who types one for its unit."""
    seconds = _read_duration(value.strip(), field) if isinstance(value, str) else value
    if seconds is None or (isinstance(seconds, float) and not math.isfinite(seconds)):
        message = f"{quoted(value)} is not a duration. Write the {field} like 90s, 30m, 1h30m or 2d."
        raise ApiError("invalid", message, field=field)
    if not least <= seconds <= most:
        raise _out_of_range(value, field, least, most)
    return seconds


def parse_lifetime(value: str | float, *, field: str, most: float, since: datetime) -> float:
    """Returns the seconds from `since` to the end. `value` is a duration, an end time or the last day."""
    if is_time(value):
        seconds = (parse_time(str(value), field=field, end_of_day=True) - since).total_seconds()
        if not 1 <= seconds <= most:
            latest = (since + timedelta(seconds=most)).astimezone(UTC)
            cause = "has passed" if seconds < 1 else "is too late"
            message = f"{quoted(value)} {cause}. The {field} can reach to {latest:%Y-%m-%dT%H:%MZ} at most."
            raise ApiError("invalid", message, field=field)
        return seconds
    if is_never(value):
        raise _out_of_range(value, field, 1, most)
    return parse_seconds(value, field=field, least=1, most=most)


def is_time(value: str | float | None) -> bool:
    """Whether a lifetime is given as a time or a day, and not as a duration."""
    return isinstance(value, str) and bool(_DAY.match(value.strip()))


def is_never(value: str | float | None) -> bool:
    return isinstance(value, str) and value.strip().lower() == "never"


def parse_gib(value: str | int, *, least: int, most: int, field: str = "disk") -> int:
    match = _DISK.fullmatch(str(value).strip().lower())
    gib = int(match[1]) * (1024 if match[2] else 1) if match else 0
    if not match or not least <= gib <= most:
        message = (
            f"The {field} is a whole number of GiB from {least} to {most:,}, like 20 or 20GiB, not "
            f"{quoted(value)}."
        )
        raise ApiError("invalid", message, field=field)
    return gib


def parse_day(text: str) -> date:
    if day := _read_day(text.strip()):
        return day
    raise ApiError("invalid", f"{quoted(text)} is not a date. Write it like 2027-03-31.")


def parse_time(text: str, *, field: str, end_of_day: bool = False) -> datetime:
    """Parses an ISO time with its zone.

    A date alone means the start of that day in UTC, or its end with `end_of_day`.
    """
    if day := _read_day(text.strip()):
        return datetime.combine(day + timedelta(days=end_of_day), time.min, UTC)

    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if moment is None or not 2000 <= moment.year < 3000:
        message = f"{quoted(text)} is not a date or a time. Write it like 2027-03-31 or 2027-03-31T18:00Z."
        raise ApiError("invalid", message, field=field)
    if moment.tzinfo is None:
        message = f"{quoted(text)} has no time zone. End it with Z for UTC, or with an offset like +02:00."
        raise ApiError("invalid", message, field=field)
    return moment


def format_seconds(seconds: float) -> str:
    """Formats a duration in the form that `parse_seconds` reads: 5400 is "1h30m"."""
    if seconds < 60:
        return f"{seconds:g}s"

    parts, rest = [], int(seconds)
    for unit, length in _UNIT_SECONDS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)


def _out_of_range(value: str | float, field: str, least: float, most: float) -> ApiError:
    limits = f"from {format_seconds(least)} to {format_seconds(most)}"
    return ApiError("invalid", f"The {field} must be {limits}, not {quoted(value)}.", field=field)


def _read_duration(text: str, field: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or len(text) > 100 or _PART.sub("", text.lower()):
        return None

    # A capital M could mean months or minutes. After hours, as in 1H30M, it can only mean minutes.
    if (unclear := re.search(rf"({_NUMBER}) ?M(?![A-Za-z])", text)) and "h" not in text.lower():
        count = unclear[1]
        message = f"{quoted(text)} is ambiguous. Write {count}m for minutes, or {count}mo for months."
        raise ApiError("invalid", message, field=field)
    return sum(float(number) * _SECONDS_OF_NAME[unit] for number, unit in _PART.findall(text.lower()))


def _read_day(text: str) -> date | None:
    try:
        day = date(*map(int, parts.groups())) if (parts := _DAY.fullmatch(text)) else date.fromisoformat(text)
    except ValueError:
        return None
    return day if 2000 <= day.year < 3000 else None
