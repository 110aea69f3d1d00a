"""Undoes a create or a start whose request failed or died, so that the sandbox does not run."""

from uuid import UUID

from django.utils import timezone

from billing.metering import holds
from common.errors import ApiError
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.transitions import leave_to_the_sweep, request_end
from sandboxes.locks import locked
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit


def withdraw_start(sandbox_id: UUID, run_id: UUID, error: ApiError) -> Sandbox:
    """Changes nothing if another request has meanwhile seen the run start."""
    with locked(sandbox_id) as sandbox:
        if sandbox.awaited_run and sandbox.run_id == run_id:
            _withdraw(sandbox, error)
        return sandbox


def withdraw_if_abandoned(sandbox_id: UUID) -> None:
    with locked(sandbox_id) as sandbox:
        if (run := sandbox.awaited_run) and run.abandon_at and run.abandon_at <= timezone.now():
            _withdraw(sandbox, ApiError("unavailable", "Its request was cut short. Try again."))


def _withdraw(sandbox: Sandbox, error: ApiError) -> None:
    """Releases the credit now. Capacity and drives are released once the host confirms that no machine uses them.

    So is the credit of restored processes that were seen running, unless the host is to blame.
    """
    assert sandbox.run
    outcome = {State.DELETED: "created", State.PAUSED: "resumed"}.get(State(sandbox.run.undo_to), "started")
    is_free = not sandbox.run.hold.started_at or error.code in ("host_unreachable", "host_error")
    charged = "nothing was" if is_free else "only the time that its processes ran is"
    reason = f"It was not {outcome}, and {charged} charged. {error.cause}"

    sandbox.error_code = error.code
    request_end(sandbox, State(sandbox.run.undo_to), reason)
    if is_free:
        holds.close_hold(sandbox.run.hold, 0, rounds_up=False)
    audit(sandbox.workspace, "sandbox.give_up", sandbox, reason=reason)
    log_failure(sandbox, error.code, error.cause)
    leave_to_the_sweep(sandbox)
