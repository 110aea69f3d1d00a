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

from common.errors import Refusal
from common.shared_redis import shared_redis
from common.threads import in_thread
from workspaces.auth.actors import Actor
from workspaces.auth.roles import abilities_of

logger = logging.getLogger(__name__)

MARK_SECONDS = 1
REVIEW_SECONDS = 30

_MARK = "sandglass:revocations"


def announce_revocation() -> None:
    def change_mark() -> None:
        with contextlib.suppress(redis.RedisError):
            shared_redis().set(_MARK, secrets.token_hex(8))

    transaction.on_commit(change_mark)


def claim_review() -> bool:
    """For a sweep that looks at what no process holds open. True once for each mark, and on the slow timer."""
    try:
        return bool(shared_redis().set(f"{_MARK}:reviewed:{_read_mark()}", 1, nx=True, ex=REVIEW_SECONDS))
    except redis.RedisError:
        return True


class Guard:
    """`find` looks the actor up afresh, or refuses. `on_loss` is called at most once, and not after `release`."""

    def __init__(self, actor: Actor, find: Callable[[], Actor], on_loss: Callable[[Refusal], object]) -> None:
        self._role, self._token, self._find, self._on_loss = actor.role, actor.token, find, on_loss
        # Access may have gone between the caller's look and now, so the first mark always counts as new.
        self.mark: object = object()
        self.reviewed_at = time.monotonic()
        _Patrol.of_this_loop().add(self)

    def release(self) -> None:
        _Patrol.of_this_loop().guards.discard(self)

    def is_due(self, mark: object, now: float) -> bool:
        has_expired = self._token is not None and self._token.is_expired
        return has_expired or self.mark != mark or now - self.reviewed_at > REVIEW_SECONDS

    async def review(self) -> None:
        try:
            await in_thread(self._check)
        except Refusal as refusal:
            # An outage takes nobody's access away. The next round looks again.
            if refusal.code == "unavailable":
                self.mark = object()
            elif self in _Patrol.of_this_loop().guards:
                self.release()
                self._on_loss(refusal)

    def _check(self) -> None:
        role = self._find().role
        if abilities_of(self._role) - abilities_of(role):
            raise Refusal("forbidden", f"Your role has changed to {role}, which ends what you had open.")
        self._role = role


class _Patrol:
    _of_loop: dict[asyncio.AbstractEventLoop, "_Patrol"] = {}

    def __init__(self) -> None:
        self.guards: set[Guard] = set()
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def of_this_loop(cls) -> "_Patrol":
        return cls._of_loop.setdefault(asyncio.get_running_loop(), cls())

    def add(self, guard: Guard) -> None:
        self.guards.add(guard)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._walk())

    async def _walk(self) -> None:
        while self.guards:
            await asyncio.sleep(MARK_SECONDS)
            mark, now = await in_thread(_read_mark), time.monotonic()
            for guard in list(self.guards):
                if guard in self.guards and guard.is_due(mark, now):
                    guard.mark, guard.reviewed_at = mark, now
                    try:
                        await guard.review()
                    except Exception:
                        logger.exception("A connection could not be reviewed")


def _read_mark() -> object:
    """Without Redis, every round is a review."""
    try:
        return shared_redis().get(_MARK)
    except redis.RedisError:
        return object()
