"""Parses the lifetime that a user asks for."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from common.quantities import is_time, parse_lifetime
from sandboxes.models import DEFAULT_TTL_SECONDS, MAX_TTL_SECONDS


class Lifetime(NamedTuple):
    seconds: int
    ends_at: datetime
    is_fixed: bool


def parse_ttl(
    ttl: str | float | None,
    *,
    persistent: bool,
    longest: int = DEFAULT_TTL_SECONDS,
    since: datetime | None = None,
) -> Lifetime:
    """`longest` is the workspace's rule, which does not bind a persistent sandbox."""
    default, most = (MAX_TTL_SECONDS, MAX_TTL_SECONDS) if persistent else (DEFAULT_TTL_SECONDS, longest)
    since = since or timezone.now()
    seconds = default if ttl is None else parse_lifetime(ttl, field="ttl", most=most, since=since)
    ends_at = since + timedelta(seconds=seconds if is_time(ttl) else round(seconds))
    return Lifetime(round(seconds), ends_at, is_time(ttl))
