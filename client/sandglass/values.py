"""Turns Python's own types, and what people type, into the values that the API takes."""

import contextlib
import os
import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from sandglass.errors import Invalid
from sandglass.schemas import DriveFields, ImageFields, SnapshotFields

# A number is seconds, and text is like "1h30m".
Duration = float | str | timedelta
# A duration, the time at which to end, or the last day in UTC.
Lifetime = Duration | date
PathName = str | os.PathLike[str]


def to_json(value: Any) -> Any:
    """Converts a value to JSON's types. A time without a time zone is taken to be local time."""
    match value:
        case Mapping():
            return {to_json(name): to_json(each) for name, each in value.items()}
        case list() | tuple():
            return [to_json(each) for each in value]
        case Decimal():
            return f"{value:f}"
        case timedelta():
            return value.total_seconds()
        case datetime():
            return (value if value.tzinfo else value.astimezone()).isoformat()
        case date():
            return value.isoformat()
        case os.PathLike():
            return value.as_posix() if isinstance(value, PurePath) else os.fspath(value)
        case DriveFields() | ImageFields() | SnapshotFields():
            return value.id
    return value


def to_request_body(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: to_json(value) for name, value in options.items() if value is not None}


def checked_duration(text: str, name: str) -> str:
    """Refuses a number without a unit. The API would read 2 as seconds, which is seldom what a person means."""
    number = text.strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,6})?", number) and float(number):
        choices = f"{number}s, {number}m, {number}h or {number}d"
        raise Invalid(f"{name} {number} is ambiguous without a unit. Write {choices}.")
    return with_local_zone(text)


def with_local_zone(text: str) -> str:
    """Adds this machine's time zone to a time that has none. Any other text is left for the portal to read."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if ":" in text and not (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment.astimezone().isoformat()
    return text
