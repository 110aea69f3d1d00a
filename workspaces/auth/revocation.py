"""Ends what is open, such as a terminal or a download, soon after its holder loses access.

Whatever takes access away changes a mark in Redis. Each process reads that mark every second, and looks at its
connections again when it has changed. It also does so on a slow timer, for a lost mark or a key that expires.
A sweep does the same for terminals that nobody is attached to.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable

import redis
from django.db import transaction

from common.errors import ApiError
from common.shared_redis import shared_redis
from common.threads import in_thread
from workspaces.auth.actors import Actor
from workspaces.auth.roles import abilities_of

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
REVIEW_SECONDS = 30

_VERSION_KEY = "sandglass:revocations"


def announce_revocation() -> None:
    def change_version() -> None:
        with contextlib.suppress(redis.RedisError):
            shared_redis().set(_VERSION_KEY, secrets.token_hex(8))

    transaction.on_commit(change_version)


def claim_review() -> bool:
    """For a sweep that looks at what no process holds open. True once for each mark, and on the slow timer."""
    try:
        return bool(
            shared_redis().set(f"{_VERSION_KEY}:reviewed:{_read_version()}", 1, nx=True, ex=REVIEW_SECONDS)
        )
    except redis.RedisError:
        return True


class Guard:
    """`find` looks the actor up afresh, or refuses. `on_loss` is called at most once, and not after `release`."""

    def __init__(
        self, actor: Actor, find: Callable[[], Actor], on_loss: Callable[[ApiError], object]
    ) -> None:
        self._role, self._token, self._find, self._on_loss = actor.role, actor.token, find, on_loss
        # Access may have gone between the caller's look and now, so the first mark always counts as new.
        self.version: object = object()
        self.reviewed_at = time.monotonic()
        _AccessMonitor.of_this_loop().add(self)

    def release(self) -> None:
        _AccessMonitor.of_this_loop().guards.discard(self)

    def is_due(self, version: object, now: float) -> bool:
        has_expired = self._token is not None and self._token.is_expired
        return has_expired or self.version != version or now - self.reviewed_at > REVIEW_SECONDS

    async def review(self) -> None:
        try:
            await in_thread(self._check)
        except ApiError as error:
            # An outage takes nobody's access away. The next round looks again.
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

    @classmethod
    def of_this_loop(cls) -> "_AccessMonitor":
        return cls._of_loop.setdefault(asyncio.get_running_loop(), cls())

    def add(self, guard: Guard) -> None:
        self.guards.add(guard)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._walk())

    async def _walk(self) -> None:
        while self.guards:
            await asyncio.sleep(POLL_SECONDS)
            version, now = await in_thread(_read_version), time.monotonic()
            for guard in list(self.guards):
                if guard in self.guards and guard.is_due(version, now):
                    guard.version, guard.reviewed_at = version, now
                    try:
                        await guard.review()
                    except Exception:
                        logger.exception("A connection could not be reviewed")


def _read_version() -> object:
    """Without Redis, every round is a review."""
    try:
        return shared_redis().get(_VERSION_KEY)
    except redis.RedisError:
        return object()
