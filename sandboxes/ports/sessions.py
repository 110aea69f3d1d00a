"""A browser makes hundreds of connections, so one audit row stands for all that one visitor makes within an hour."""

import threading
import time
from collections.abc import Callable, Hashable

from django.utils.asyncio import async_unsafe

SESSION_SECONDS = 3600
MAX_SESSIONS = 20_000

# When each session's row was written, oldest first.
_sessions: dict[Hashable, float] = {}
_auditing = threading.Lock()


def once_a_session(session: Hashable, write_row: Callable[[], None]) -> None:
    """`session` says who connects from where, to which port of which run."""
    if not _is_audited(session):
        _write(session, write_row)


@async_unsafe
def _write(session: Hashable, write_row: Callable[[], None]) -> None:
    with _auditing:
        if not _is_audited(session):
            write_row()
            _sessions.pop(session, None)
            _sessions[session] = time.monotonic()
            while len(_sessions) > MAX_SESSIONS or not _is_audited(next(iter(_sessions))):
                del _sessions[next(iter(_sessions))]


def _is_audited(session: Hashable) -> bool:
    written_at = _sessions.get(session)
    return written_at is not None and time.monotonic() - written_at < SESSION_SECONDS
