"""Rate limits, counted in Redis so that all portals share them. While Redis is down, each process counts alone."""

import logging
import math
import time
from collections.abc import Iterator

import redis
from django.core.cache.backends.locmem import LocMemCache
from django.utils.asyncio import async_unsafe

from common.errors import ApiError
from common.shared_redis import shared_redis

logger = logging.getLogger(__name__)

MAX_KEYS = 20_000

# Beyond its size, the least recently used counts are dropped.
_local_counts = LocMemCache("rates", {"OPTIONS": {"MAX_ENTRIES": MAX_KEYS}})
# The places in each count that this process has taken, and not yet used.
_taken: dict[str, Iterator[int]] = {}


def limit_rate(key: str, what: str, *, most: int, seconds: int, count: int = 1) -> int:
    """Returns the count so far, and raises an error above `most` in each window of `seconds`.

    `what` is the plural noun for the things counted.
    """
    window, elapsed = divmod(time.time(), seconds)
    total = _add(f"sandglass:rate:{key}:{window:.0f}", count, seconds)
    if total > most:
        raise _too_many(what, most, seconds, elapsed)
    return total


def limit_high_rate(key: str, what: str, *, most: int, seconds: int) -> None:
    """Like `limit_rate`, but takes a hundredth of the limit from Redis at a time, so most calls need no round trip.

    What one process has taken and not used is lost to the others until the window ends.
    """
    window, elapsed = divmod(time.time(), seconds)
    name = f"sandglass:rate:{key}:{window:.0f}"
    if (number := next(_taken.get(name, iter(())), None)) is None:
        share = max(most // 100, 1)
        end = _add(name, share, seconds) + 1
        number = end - share
        if len(_taken) >= MAX_KEYS:
            _taken.clear()
        _taken[name] = iter(range(number + 1, end))
    if number > most:
        raise _too_many(what, most, seconds, elapsed)


@async_unsafe
def _add(name: str, count: int, seconds: int) -> int:
    try:
        if (total := shared_redis().incrby(name, count)) == count:
            shared_redis().expire(name, seconds)
        return total
    except redis.RedisError as error:
        logger.warning("A rate was counted in this process only: %s", error)
        _local_counts.add(name, 0, timeout=2 * seconds)
        return _local_counts.incr(name, count)


def _too_many(what: str, most: int, seconds: int, elapsed: float) -> ApiError:
    wait = math.ceil(seconds - elapsed)
    message = f"That is more than {most:,} {what} in {seconds:,} seconds. Try again in {wait:,} seconds."
    return ApiError("rate_limited", message, retry_after=wait)
