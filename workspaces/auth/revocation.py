"""Closes an open connection, such as a terminal or a download, soon after its user loses access.

Every action that removes access changes the revocation version in Redis. Each process reads the version every second,
and checks its connections again when the version has changed. A process also checks on a slow timer, in case a change
was lost or a key has expired. A sweep does the same for detached terminals.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable

import redis
from django.db import transaction
from django.utils import timezone

from common.errors import ApiError
from common.shared_redis import shared_redis
from common.threads import in_thread
from workspaces.auth.actors import Actor
from workspaces.auth.cache_versions import EVERYTHING, announce_change, forget_everything_here
from workspaces.auth.roles import abilities_of

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
REVIEW_SECONDS = 30

_VERSION_KEY = "sandglass:revocations"


def announce_revocation() -> None:
    def change_version() -> None:
        with contextlib.suppress(redis.RedisError):
            shared_redis().set(_VERSION_KEY, secrets.token_hex(8))

    announce_change(EVERYTHING)
    transaction.on_commit(change_version)


def read_version() -> object:
    """While Redis is down, every call returns a new version, so every connection is checked again."""
    try:
        return shared_redis().get(_VERSION_KEY)
    except redis.RedisError:
        return object()


def claim_review(what: str) -> bool:
    """Returns whether a sweep should check access to something that no process holds open, such as terminals.

    The result is True once for each revocation version, and then once every `REVIEW_SECONDS`.
    """
    key = f"{_VERSION_KEY}:reviewed:{what}:{read_version()}"
    try:
        return bool(shared_redis().set(key, 1, nx=True, ex=REVIEW_SECONDS))
    except redis.RedisError:
        return True


class Guard:
    """Watches the access of one open connection.

    `find` looks the actor up again, and raises an error if access is gone. `on_loss` is called at most once, and
    never after `release`.
    """

    def __init__(
        self, actor: Actor, find: Callable[[], Actor], on_loss: Callable[[ApiError], object]
    ) -> None:
        self._role, self._find, self._on_loss = actor.role, find, on_loss
        # The access is checked again from this moment on, at which it is expected to end.
        self.until = actor.token.expires_at if actor.token else None
        # Access may have been revoked since the caller checked it, so the first version always counts as new.
        self.version: object = object()
        self.reviewed_at = time.monotonic()
        _AccessMonitor.of_this_loop().add(self)

    def release(self) -> None:
        _AccessMonitor.of_this_loop().guards.discard(self)

    def is_due(self, version: object, now: float) -> bool:
        has_expired = self.until is not None and self.until <= timezone.now()
        return has_expired or self.version != version or now - self.reviewed_at > REVIEW_SECONDS

    async def review(self) -> None:
        try:
            await in_thread(self._check)
        except ApiError as error:
            # An outage revokes nobody's access. The next poll checks again.
            if error.code == "unavailable":
                self.version = object()
            elif self in _AccessMonitor.of_this_loop().guards:
                self.release()
                self._on_loss(error)

    def _check(self) -> None:
        role = self._find().role
        if abilities_of(self._role) - abilities_of(role):
            raise ApiError("forbidden", f"Your role has changed to {role}, which ends what you had open.")
        self._role = role


class _AccessMonitor:
    _of_loop: dict[asyncio.AbstractEventLoop, "_AccessMonitor"] = {}

    def __init__(self) -> None:
        self.guards: set[Guard] = set()
        self._task: asyncio.Task[None] | None = None
        self._version: object = None

    @classmethod
    def of_this_loop(cls) -> "_AccessMonitor":
        loop = asyncio.get_running_loop()
        return cls._of_loop.get(loop) or cls._of_loop.setdefault(loop, cls())

    def add(self, guard: Guard) -> None:
        self.guards.add(guard)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._poll())

    async def _poll(self) -> None:
        while self.guards:
            await asyncio.sleep(POLL_SECONDS)
            version, now = await in_thread(read_version), time.monotonic()
            if version != self._version:
                # A guard checks only once for each version, so it must not be answered from a cache that is behind.
                self._version = version
                forget_everything_here()
            for guard in list(self.guards):
                if guard in self.guards and guard.is_due(version, now):
                    guard.version, guard.reviewed_at = version, now
                    try:
                        await guard.review()
                    except Exception:
                        logger.exception("A connection could not be reviewed")
