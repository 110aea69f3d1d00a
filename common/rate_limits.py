"""Rate limits, counted in Redis so that all portals share them. While Redis is down, each process counts alone."""

import logging
import math
import time

import redis
from django.core.cache.backends.locmem import LocMemCache

from common.errors import ApiError
from common.shared_redis import shared_redis

logger = logging.getLogger(__name__)

# Beyond this many entries, the least recently used counts are dropped.
_local_counts = LocMemCache("rates", {"OPTIONS": {"MAX_ENTRIES": 20_000}})


def limit_rate(key: str, what: str, *, most: int, seconds: int, count: int = 1) -> int:
    """Returns the count so far, and raises an error above `most` in each window of `seconds`.

    `what` is the plural noun for the things counted.
    """
    window, elapsed = divmod(time.time(), seconds)
    name = f"sandglass:rate:{key}:{window:.0f}"
    try:
        total = shared_redis().incrby(name, count)
        if total == count:
            shared_redis().expire(name, seconds)
    except redis.RedisError as error:
        logger.warning("A rate was counted in this process only: %s", error)
        _local_counts.add(name, 0, timeout=2 * seconds)
        total = _local_counts.incr(name, count)

    if total > most:
        wait = math.ceil(seconds - elapsed)
        message = f"That is more than {most:,} {what} in {seconds:,} seconds. Try again in {wait:,} seconds."
        raise ApiError("rate_limited", message, retry_after=wait)
    return total
