"""Connects to a port in a sandbox."""

import threading
import time
from collections.abc import Hashable

from django.utils.asyncio import async_unsafe

from sandboxes.commands.masking import shown_line
from sandboxes.commands.streams import UnlistedStream
from sandboxes.commands.variables import check_strings
from sandboxes.hosts.streams import GRACE_SECONDS, stream_id
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor

# A browser makes hundreds of connections, so one audit row stands for all of them within this time.
SESSION_SECONDS = 3600
MAX_SESSIONS = 20_000

# When each session's row was written, oldest first.
_sessions: dict[Hashable, float] = {}
_auditing = threading.Lock()


def open_port(
    *,
    actor: Actor,
    sandbox: Sandbox,
    port: int,
    host: str = "localhost",
    half_close: bool = True,
    idempotency_key: str = "",
    offset: int = 0,
    resume: bool = False,
) -> UnlistedStream:
    """Without `half_close`, the connection ends as soon as the service has finished sending."""
    check_strings([host], {})
    sandbox, line = ready_for_use(actor, sandbox), f"connect to {host}:{port}"
    _audit_session(actor, sandbox, line)
    return UnlistedStream(
        actor,
        sandbox,
        "port",
        line,
        arguments={"host": host, "port": port, "half_close": half_close},
        id=stream_id(actor, sandbox, line, idempotency_key),
        offset=offset,
        must_exist=resume,
        grace_seconds=GRACE_SECONDS if idempotency_key else 0,
    )


def _audit_session(actor: Actor, sandbox: Sandbox, line: str) -> None:
    """A session is one person with one token at one address, who connects to one port of one run."""
    session = (actor.user.pk, actor.token_id, actor.address, sandbox.run_id, line)
    if not _is_audited(session):
        _write_row(session, actor, sandbox, line)


@async_unsafe
def _write_row(session: Hashable, actor: Actor, sandbox: Sandbox, line: str) -> None:
    with _auditing:
        if not _is_audited(session):
            audit(actor, "port.connect", sandbox, line=shown_line(line, {})[:500])
            _sessions.pop(session, None)
            _sessions[session] = time.monotonic()
            while len(_sessions) > MAX_SESSIONS or not _is_audited(next(iter(_sessions))):
                del _sessions[next(iter(_sessions))]


def _is_audited(session: Hashable) -> bool:
    written_at = _sessions.get(session)
    return written_at is not None and time.monotonic() - written_at < SESSION_SECONDS
