"""Remembers the result of an access check, so that a burst of requests needs only one.

A revocation makes every result stale, so it holds from the very next request. A result also expires within seconds,
in case Redis was down at the moment of a revocation.
"""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from workspaces.auth.cache_versions import version_of

MAX_AGE_SECONDS = 5

T = TypeVar("T")


class _Entry(NamedTuple, Generic[T]):
    value: T
    version: object
    expires_at: float


class AccessCache(Generic[T]):
    def __init__(self) -> None:
        # The oldest entry comes first.
        self._entries: dict[Hashable, _Entry[T]] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, find: Callable[[], T], *, is_usable: Callable[[T], bool], subject: str = ""
    ) -> T:
        """An error from `find` is never cached. With `subject`, `announce_change` also makes the result stale."""
        # Reading the version first means that a revocation during `find` leaves the result stale.
        version, now = version_of(subject), time.monotonic()
        entry = self._entries.get(key)
        if entry and entry.version == version and now < entry.expires_at and is_usable(entry.value):
            return entry.value

        value = find()
        with self._lock:
            self._entries.pop(key, None)
            while self._entries and self._entries[oldest := next(iter(self._entries))].expires_at < now:
                del self._entries[oldest]
            self._entries[key] = _Entry(value, version, now + MAX_AGE_SECONDS)
        return value
