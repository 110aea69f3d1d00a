"""Records why a sandbox did not start."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.lifecycle.running_limits import DeveloperLimitError
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor

# A mistake in a request is its sender's to mend. These need an admin.
_REFUSALS = (
    "insufficient_credit",
    "spend_cap_reached",
    "no_capacity",
    "drive_in_use",
    "host_unreachable",
    "git_error",
)

_ADD = """
    INSERT INTO sandboxes_failedstart AS failure
        (workspace_id, hour, code, person, count, latest_at, message, sandbox_id)
    VALUES (%s, %s, %s, %s, 1, %s, %s, %s)
    ON CONFLICT (workspace_id, hour, code, person) DO UPDATE SET count = failure.count + 1,
        latest_at = excluded.latest_at, message = excluded.message, sandbox_id = excluded.sandbox_id
"""


def log_failure(sandbox: Sandbox, code: str, message: str) -> None:
    _add(sandbox.workspace_id, sandbox.creator_email, code, message, sandbox.id)


@contextmanager
def logging_refusal(actor: Actor, sandbox: Sandbox | None = None) -> Iterator[None]:
    """Goes around the transaction that an error rolls back."""
    try:
        yield
    except ApiError as error:
        if error.code in _REFUSALS:
            person = sandbox.creator_email if sandbox else actor.user.email
            code = "developer_limit" if isinstance(error, DeveloperLimitError) else error.code
            _add(actor.workspace.id, person, code, error.cause, sandbox.id if sandbox else None)
        raise


def _add(workspace_id: UUID, person: str, code: str, message: str, sandbox_id: UUID | None) -> None:
    """Waits for the commit, so that it takes its lock while it holds no other."""

    def add() -> None:
        now = timezone.now()
        hour = now.replace(minute=0, second=0, microsecond=0)
        with connection.cursor() as cursor:
            cursor.execute(_ADD, [workspace_id, hour, code, person, now, message[:1000], sandbox_id])
        notify_pages(workspace_id)

    transaction.on_commit(add, robust=True)
