"""Tells each process, through Redis, that what it has cached about access or about a subject is out of date.

Redis pushes each change to every process before it answers the one that published it. A process reads what has
arrived whenever it uses its cache, so it is current without a round trip.
"""

import contextlib
import os
import threading
from collections import Counter

import redis
from django.db import transaction
from django.utils.asyncio import async_unsafe
from redis.connection import ConnectionInterface

from common.shared_redis import shared_redis

EVERYTHING = "*"
MAX_SUBJECTS = 10_000

_CHANNEL = "sandglass:changes"


class _Subscription:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: ConnectionInterface | None = None
        self._epoch = object()
        self._changes = Counter[str]()

    def version_of(self, subject: str) -> object:
        with self._lock:
            if self._read_changes():
                return self._epoch, self._changes[subject]
        self._subscribe()
        # Changes may have been missed, so this version matches no other.
        return object()

    def forget(self, subject: str) -> None:
        with self._lock:
            self._count(subject)

    def _count(self, subject: str) -> None:
        self._changes[subject] += 1
        if subject == EVERYTHING or len(self._changes) > MAX_SUBJECTS:
            self._epoch, self._changes = object(), Counter()

    def _read_changes(self) -> bool:
        """Returns whether the subscription is still there."""
        try:
            while self._connection and self._connection.can_read():
                self._count(self._connection.read_response(push_request=True)[-1].decode())
        except redis.RedisError:
            self._connection = None
        return self._connection is not None

    @async_unsafe
    def _subscribe(self) -> None:
        with contextlib.suppress(redis.RedisError):
            connection = shared_redis().connection_pool.make_connection()
            connection.send_command("SUBSCRIBE", _CHANNEL)
            connection.read_response(push_request=True)
            with self._lock:
                self._connection = connection
                self._count(EVERYTHING)


_subscription = _Subscription()
# A child must not read its parent's connection.
os.register_at_fork(after_in_child=lambda: globals().update(_subscription=_Subscription()))


def version_of(subject: str) -> object:
    """While Redis is down, every call returns a new version, so nothing that was checked before is trusted."""
    return _subscription.version_of(subject)


def forget_everything_here() -> None:
    _subscription.forget(EVERYTHING)


def announce_change(*subjects: str) -> None:
    """Once the transaction commits, every process forgets what it has cached about these subjects."""

    def publish() -> None:
        with contextlib.suppress(redis.RedisError), shared_redis().pipeline(transaction=False) as pipeline:
            for subject in subjects:
                _subscription.forget(subject)
                pipeline.publish(_CHANNEL, subject)
            pipeline.execute()

    transaction.on_commit(publish)
