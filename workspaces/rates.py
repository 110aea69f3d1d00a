"""Rate limits, counted in Redis so that all portals share them. While Redis is down, nothing is refused."""

import functools
import logging
import math
import time

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from workspaces.actors import Actor
from workspaces.refusals import Refusal

logger = logging.getLogger(__name__)

# Short, so that a client that has to wait does not wait long.
WINDOW_SECONDS = 10


@functools.cache
def shared_redis() -> redis.Redis:
    """Under ASGI, Django's cache would open a connection for each request."""
    return redis.Redis.from_url(
        settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1)
    )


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
        logger.warning("A rate went uncounted: %s", error)
        return

    if total > most:
        wait = math.ceil(seconds - elapsed)
        message = f"That is more than {most:,} {what} in {seconds:,} seconds. Try again in {wait:,} seconds."
        raise Refusal("rate_limited", message, retry_after=wait)


def limit_requests(actor: Actor) -> None:
    """Each token has its own count, so a runaway script does not shut its owner out."""
    key = f"token:{actor.token.id}" if actor.token else f"user:{actor.user.pk}"
    most = math.ceil(settings.REQUESTS_PER_MINUTE * WINDOW_SECONDS / 60)
    limit_rate(key, "requests", most=most, seconds=WINDOW_SECONDS)
