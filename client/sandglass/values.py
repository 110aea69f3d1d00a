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
from sandglass.schemas import StoredFields

# A number is seconds, and text is like "1h30m".
Duration = float | str | timedelta
# A duration, the time at which to end, or the last day in UTC.
Lifetime = Duration | date
PathName = str | os.PathLike[str]


def plain(value: Any) -> Any:
    """The value as JSON holds it. A time without a zone is in this machine's."""
    match value:
        case Mapping():
            return {plain(name): plain(each) for name, each in value.items()}
        case list() | tuple():
            return [plain(each) for each in value]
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
        case StoredFields():
            return value.id
    return value


def typed_duration(text: str, name: str) -> str:
    """The API takes a number for seconds, which is seldom what someone who types 2 means."""
    number = text.strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,6})?", number) and float(number):
        choices = f"{number}s, {number}m, {number}h or {number}d"
        raise Invalid(f"{name} {number} is ambiguous without a unit. Write {choices}.")
    return typed_time(text)


def typed_time(text: str) -> str:
    """Gives this machine's zone to a time that names none. Any other text is left for the portal to read."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if ":" in text and not (moment := datetime.fromisoformat(text.strip())).tzinfo:
            return moment.astimezone().isoformat()
    return text
