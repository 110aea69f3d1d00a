"""Parses the lifetime that a user asks for."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from common.quantities import is_time, parse_lifetime

MAX_TTL_SECONDS = 8 * 3600

MAX_PERSISTENT_TTL_SECONDS = 30 * 86400


class Lifetime(NamedTuple):
    seconds: int
    ends_at: datetime
    is_fixed: bool


def parse_ttl(ttl: str | float | None, *, persistent: bool, since: datetime | None = None) -> Lifetime:
    most, since = MAX_PERSISTENT_TTL_SECONDS if persistent else MAX_TTL_SECONDS, since or timezone.now()
    seconds = most if ttl is None else parse_lifetime(ttl, field="ttl", most=most, since=since)
    ends_at = since + timedelta(seconds=seconds if is_time(ttl) else round(seconds))
    return Lifetime(round(seconds), ends_at, is_time(ttl))
