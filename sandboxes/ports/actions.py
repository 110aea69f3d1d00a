"""Connects to a port in a sandbox."""

from sandboxes.commands.masking import shown_line
from sandboxes.commands.streams import UnlistedStream
from sandboxes.commands.variables import check_strings
from sandboxes.hosts.streams import GRACE_SECONDS, stream_id
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox
from sandboxes.ports.sessions import once_a_session
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor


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
    session = (actor.user.pk, actor.token_id, actor.address, sandbox.run_id, line)
    once_a_session(session, lambda: audit(actor, "port.connect", sandbox, line=shown_line(line, {})[:500]))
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
