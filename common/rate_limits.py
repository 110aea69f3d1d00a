"""Rate limits, counted in Redis so that all portals share them. While it is down, each process counts alone."""

import logging
import math
import time

import redis
from django.core.cache.backends.locmem import LocMemCache

from common.errors import ApiError
from common.shared_redis import shared_redis

logger = logging.getLogger(__name__)

# Past this many, the counts that were used longest ago are dropped.
_own_counts = LocMemCache("rates", {"OPTIONS": {"MAX_ENTRIES": 20_000}})


def limit_rate(key: str, what: str, *, most: int, seconds: int, count: int = 1) -> None:
    """`what` is the plural of what is counted."""
    window, elapsed = divmod(time.time(), seconds)
    name = f"sandglass:rate:{key}:{window:.0f}"
    try:
        with shared_redis().pipeline() as both:
            both.incrby(name, count)
            both.expire(name, seconds)
            total = both.execute()[0]
    except redis.RedisError as error:
        logger.warning("A rate was counted in this process only: %s", error)
        _own_counts.add(name, 0, timeout=2 * seconds)
        total = _own_counts.incr(name, count)

    if total > most:
        wait = math.ceil(seconds - elapsed)
        message = f"That is more than {most:,} {what} in {seconds:,} seconds. Try again in {wait:,} seconds."
        raise ApiError("rate_limited", message, retry_after=wait)
