"""Changes a sandbox's state in the database, following what its host reports of its run."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from billing.metering import holds
from hypervisor.protocol.messages import RunReport
from sandboxes.drives import attachments
from sandboxes.lifecycle import memory
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.transitions import STATE_COLUMNS, enter, expire, lifetime_seconds, seconds_left
from sandboxes.locks import locked, locked_again
from sandboxes.models import (
    MemoryFrom,
    Run,
    RunUse,
    Sandbox,
    Snapshot,
    State,
)
from workspaces.audit.log import audit

# How often the sweep tries to resume a sandbox after its host has restarted.
RESUME_ATTEMPTS = 3

_END_REASONS = {
    "stopped": "Its host stopped it.",
    "powered_off": "The guest powered itself off.",
    "crashed": "The guest crashed.",
    "unresponsive": "The guest stopped answering.",
    "paused": "Sandglass was shut down.",
    "host_shutdown": "Sandglass was shut down.",
    "out_of_memory": "It ran out of memory. Its files are kept. A larger size has more memory.",
    "out_of_processes": "It tried to start too many processes. Its files are kept.",
    "host_disk_full": "Its host's disk is nearly full, and the sandbox was still filling it. Its files are kept.",
    "host_disk_error": "Its host's disk was full or faulty, and lost its latest writes. Its earlier files are kept.",
    "failed": "Its host failed.",
    "lease_ended": "Its lease could not be renewed in time, so its host stopped it. Its files are kept.",
}
_FAILURES = ("crashed", "unresponsive", "failed", "out_of_memory", "out_of_processes", "host_disk_error")


def record_report(sandbox_id: UUID, report: RunReport) -> Sandbox:
    """Applies a host's report. A report about any run but the live run is stale, and changes nothing."""
    received_at = timezone.now()
    with locked(sandbox_id) as sandbox:
        _apply_report(sandbox, report, received_at, by_its_request=False)
        return sandbox


def record_awaited_report(sandbox: Sandbox, report: RunReport) -> Sandbox:
    """A start that a request waits for counts only when that request reports it here, since its caller is then told.

    A resume counts whoever reports it, because what its processes have done by then cannot be undone.
    """
    received_at = timezone.now()
    with locked_again(sandbox) as sandbox:
        _apply_report(sandbox, report, received_at, by_its_request=True)
        return sandbox


def _apply_report(
    sandbox: Sandbox, report: RunReport, received_at: datetime, *, by_its_request: bool
) -> None:
    run = sandbox.live_run
    if run is None or run.id != report.id:
        return

    is_resume = run.memory_from == MemoryFrom.PAUSE
    began_at = None
    if report.seconds is not None and not run.started_at:
        began_at = max(received_at - timedelta(seconds=report.seconds), run.created_at)
        if report.memory_lost_because:
            memory.record_loss(sandbox, run, report)
    # A resume that never got as far as running has left the saved memory as it was.
    has_failed_to_resume = is_resume and not run.started_at and not began_at

    # A request fails if its machine has ended already, so that start does not count either.
    is_awaited = sandbox.awaited_run and report.state != "ended"
    if run.undo_to and not run.started_at and not (is_awaited and (by_its_request or is_resume)):
        if began_at and is_awaited and run.memory_from and not report.memory_lost_because:
            # Its processes are at work already, so they are charged even if the request is given up.
            holds.start_clock(run.hold, began_at)
        began_at = None
        if not is_resume:
            report = report.model_copy(update={"disk_bytes": None, "mounts": [], "pause": None})

    is_paused = report.pause is not None or has_failed_to_resume
    if report.mounts or report.state == "ended":
        attachments.record_use(sandbox, run, report, keeps_drives=is_paused)
    if began_at:
        run.started_at, run.from_warm_pool = began_at, report.from_warm_pool
        if report.inherited_commands:
            memory.list_inherited_commands(sandbox, run, report)
        _record_start(sandbox, run)
    if report.state == "ended":
        _record_end(sandbox, run, report, is_paused=is_paused)


def _record_start(sandbox: Sandbox, run: Run) -> None:
    assert run.started_at
    run.save(update_fields=["started_at", "from_warm_pool"])
    if run.memory_from == MemoryFrom.PAUSE:
        memory.forget_pause(sandbox)
    elif sandbox.disk.size_before_gib:
        sandbox.disk.size_before_gib = None
        sandbox.disk.save(update_fields=["size_before_gib"])
    if sandbox.sharing.start_asked_by:
        sandbox.sharing.start_asked_by = ""
        sandbox.sharing.save(update_fields=["start_asked_by"])
    # A run that was told to stop while booting was never usable, so it is free.
    if not run.stop_requested_at or run.stop_requested_at > run.started_at:
        holds.start_clock(run.hold, run.started_at)

    if sandbox.first_started_at:
        memory.meter_storage(sandbox)
    else:
        _record_start_from_snapshot(sandbox, run)
        sandbox.first_started_at = run.started_at
        if sandbox.has_fixed_expiry:
            sandbox.ttl_seconds = max(round((sandbox.expires_at - run.started_at).total_seconds()), 1)
        else:
            sandbox.expires_at = run.started_at + timedelta(seconds=sandbox.ttl_seconds)
    state = State.RUNNING if sandbox.state == State.STARTING else State(sandbox.state)
    enter(
        sandbox,
        state,
        sandbox.reason,
        only=[*STATE_COLUMNS, "first_started_at", "ttl_seconds", "expires_at"],
    )


def _record_start_from_snapshot(sandbox: Sandbox, run: Run) -> None:
    """Updates the snapshot after the commit: its row is locked before a wallet, and many starts may share it."""
    if (snapshot_id := sandbox.disk.snapshot_id) and run.started_at:
        figures = {
            "start_seconds": (run.started_at - run.created_at).total_seconds(),
            "last_used_at": run.started_at,
        }
        transaction.on_commit(lambda: Snapshot.objects.filter(id=snapshot_id).update(**figures))


def _record_end(sandbox: Sandbox, run: Run, report: RunReport, *, is_paused: bool) -> None:
    seconds = run.billable_seconds(report.seconds or 0, sandbox.expires_at) if run.hold.started_at else 0
    # Rounding up would charge for seconds of the pause.
    holds.close_hold(run.hold, seconds, rounds_up=bool(run.started_at) and not is_paused)
    run.ended_at = timezone.now()
    run.save(update_fields=["ended_at"])
    RunUse.objects.filter(pk=run.id).delete()
    sandbox.needs_restart &= is_paused
    sandbox.ended_seconds += run.hold.billed_seconds
    sandbox.ended_cost += run.hold.charged
    if report.disk_bytes:
        sandbox.disk.used_bytes = report.disk_bytes
        sandbox.disk.save(update_fields=["used_bytes"])
    if report.pause:
        memory.record_pause(sandbox, run, report)
    elif sandbox.has_pause and not is_paused:
        memory.forget_pause(sandbox)

    if sandbox.state == State.DELETING or (sandbox.state == State.STOPPING and is_paused):
        enter(sandbox, State(sandbox.state), sandbox.reason)
    elif is_paused:
        _record_paused(sandbox, run, report)
    elif sandbox.state == State.STOPPING:
        enter(sandbox, State.STOPPED, sandbox.reason)
    elif report.cause == "lease_ended" and report.lease_seconds >= lifetime_seconds(sandbox, run) - 1e-3:
        expire(sandbox)
    else:
        _record_unexpected_end(sandbox, run, report)
    memory.meter_storage(sandbox)


def _record_paused(sandbox: Sandbox, run: Run, report: RunReport) -> None:
    if sandbox.state == State.PAUSING:
        reason = sandbox.reason
    elif report.pause and run.started_at:
        reason = "Its host paused it in order to restart. It resumes by itself once the host is back."
        sandbox.pause.resumes_left = RESUME_ATTEMPTS
        sandbox.pause.save(update_fields=["resumes_left"])
        audit(sandbox.workspace, "sandbox.pause", sandbox, reason=reason)
    else:
        cause = report.detail or _END_REASONS[report.cause or "failed"]
        reason = f"It could not resume. {cause} Nothing was charged, and its memory is kept."
        sandbox.error_code = "start_failed"
        log_failure(sandbox, "start_failed", reason)
        audit(sandbox.workspace, "sandbox.give_up", sandbox, reason=reason)
    sandbox.wanted = State.PAUSED
    enter(sandbox, State.PAUSED, reason)


def _record_unexpected_end(sandbox: Sandbox, run: Run, report: RunReport) -> None:
    if run.started_at is None:
        reason = (
            f"It could not start. {report.detail or _END_REASONS[report.cause or 'failed']} Nothing was "
            "charged."
        )
        log_failure(sandbox, "start_failed", reason)
    elif report.cause == "lease_ended" and not seconds_left(sandbox):
        reason = "It reached its task's limit. Its files are kept."
    elif report.cause == "lease_ended" and run.hold.short:
        reason = f"It used up {run.hold.shortage}. Its files are kept."
    else:
        reason = f"{_END_REASONS[report.cause or 'failed']} {report.detail}".strip()

    failed = run.started_at is None or report.cause in _FAILURES
    sandbox.wanted = State.STOPPED
    enter(sandbox, State.FAILED if failed else State.STOPPED, reason)
    audit(sandbox.workspace, "sandbox.fail" if failed else "sandbox.stop", sandbox, reason=reason)
