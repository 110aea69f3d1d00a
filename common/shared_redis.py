"""The Redis connection pool that the whole process shares."""

import functools

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry


@functools.cache
def shared_redis() -> redis.Redis:
    """Used in place of Django's cache, which under ASGI would open a connection for each request."""
    return redis.Redis.from_url(
        settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1)
    )
