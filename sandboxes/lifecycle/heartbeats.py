"""Lets the sweep tell a request that is still waiting for its host from a request that has died.

A request stores a deadline with its unfinished change, and keeps extending the deadline. Once a deadline has passed,
the sweep undoes the change.
"""

import contextlib
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, connection
from django.db.models import QuerySet
from django.utils import timezone

BEAT_SECONDS = 3.0
TIMEOUT = timedelta(seconds=15)


def next_deadline() -> datetime:
    return timezone.now() + TIMEOUT


@contextlib.contextmanager
def heartbeat(rows: QuerySet[Any], column: str, *, due: datetime | None) -> Iterator[None]:
    """Keeps extending the deadline in `column` of `rows` until the block ends. `due` is the current deadline."""
    # A request that takes over from a dead request may have little time left.
    if due and due < timezone.now() + TIMEOUT / 2:
        rows.update(**{column: next_deadline()})
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            # If the database stays down, the change is undone and the request gets an error.
            with contextlib.suppress(DatabaseError), contextlib.closing(connection):
                rows.update(**{column: next_deadline()})

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
