"""Changes a sandbox's state in the database, following users' requests and hosts' reports.

Nothing here calls a host. Locks are taken in one order: sandbox, snapshot, drives, host, wallet.
"""

import math
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from billing.metering import holds
from billing.money import to_text
from billing.prices.lists import Price
from common.errors import ApiError
from common.notifications import notify_pages
from hypervisor.protocol.messages import RunReport
from sandboxes.access import forget_cached
from sandboxes.drives import attachments
from sandboxes.drives.models import Mount
from sandboxes.images.collection import collect_soon
from sandboxes.lifecycle import memory
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.heartbeats import next_deadline
from sandboxes.lifecycle.running_limits import check_running_limits
from sandboxes.locks import locked, locked_again
from sandboxes.models import (
    GONE,
    IN_TRANSITION,
    DriveWait,
    MemoryFrom,
    Run,
    RunUse,
    Sandbox,
    Setup,
    Snapshot,
    State,
)
from workspaces.audit.log import audit
from workspaces.webhooks.events import emit

# How long the sweep leaves a transition to the request that began it.
TAKEOVER_AFTER = timedelta(seconds=10)

# How often the sweep tries to resume a sandbox after its host has restarted.
RESUME_ATTEMPTS = 3

EXPIRY_REASON = "It reached the end of its lifetime."

_END_REASONS = {
    "stopped": "Its host stopped it.",
    "powered_off": "The guest powered itself off.",
    "crashed": "The guest crashed.",
    "unresponsive": "The guest stopped answering.",
    "host_shutdown": "Sandglass was shut down.",
    "out_of_memory": "It ran out of memory. Its files are kept. A larger size has more memory.",
    "out_of_processes": "It tried to start too many processes. Its files are kept.",
    "host_disk_full": "Its host's disk is nearly full, and the sandbox was still filling it. Its files are kept.",
    "host_disk_error": "Its host's disk was full or faulty, and lost its latest writes. Its earlier files are kept.",
    "failed": "Its host failed.",
    "lease_ended": "Its lease could not be renewed in time, so its host stopped it. Its files are kept.",
}
_FAILURES = ("crashed", "unresponsive", "failed", "out_of_memory", "out_of_processes", "host_disk_error")
_STATE_COLUMNS = ("state", "reason", "retry_at")


def begin_run(
    sandbox: Sandbox,
    price: Price,
    reason: str,
    *,
    mounts: Sequence[Mount],
    token_id: UUID | None,
    undo_to: State | None,
    resuming: Run | None = None,
) -> None:
    """Starts a sandbox that is already saved. See `create_run` for the arguments."""
    _leave_queue(sandbox)
    plan_run(sandbox, reason)
    create_run(sandbox, price, mounts=mounts, token_id=token_id, undo_to=undo_to, resuming=resuming)
    sandbox.save(update_fields=[*_STATE_COLUMNS, "run", "wanted", "error_code"])


def plan_run(sandbox: Sandbox, reason: str) -> None:
    """Marks the sandbox as starting a new run, and saves nothing. A new sandbox is then written only once.

    In the same transaction, the caller saves the sandbox and calls `create_run`.
    """
    sandbox.run_id, sandbox.wanted, sandbox.error_code = uuid.uuid4(), State.RUNNING, ""
    _set_state(sandbox, State.STARTING, reason)


def create_run(
    sandbox: Sandbox,
    price: Price,
    *,
    mounts: Sequence[Mount],
    token_id: UUID | None,
    undo_to: State | None,
    resuming: Run | None = None,
) -> None:
    """Creates the planned run. The caller has claimed capacity on the sandbox's host, and found the drives free.

    A request that will wait for the start passes `undo_to`. Without it, the workers complete the start.
    `resuming` is the latest run of a paused sandbox, whose machine the new run goes on with.
    """
    assert sandbox.run_id
    run_id, price = sandbox.run_id, price.persistent if sandbox.is_persistent else price
    hold = holds.open_hold(sandbox.workspace, price, sandbox.subject, hold_id=run_id, token_id=token_id)
    check_running_limits(sandbox)
    size = resuming or sandbox.size
    sandbox.run = Run.objects.create(
        id=run_id,
        sandbox=sandbox,
        host=sandbox.host,
        hold=hold,
        vcpus=size.vcpus,
        memory_mib=size.memory_mib,
        undo_to=undo_to or "",
        abandon_at=next_deadline() if undo_to else None,
        memory_from=MemoryFrom.PAUSE if resuming else _memory_of_first_start(sandbox),
        booted_in=(resuming.booted_in or resuming.id) if resuming else None,
    )
    Run.use.related.set_cached_value(sandbox.run, None)
    attachments.attach(sandbox.run, mounts)
    notify_pages(sandbox.workspace_id)


def begin_wait(sandbox: Sandbox, blocking_reason: str, *, until: datetime, token_id: UUID | None) -> None:
    sandbox.wanted, sandbox.error_code = State.RUNNING, ""
    DriveWait.objects.create(sandbox=sandbox, until=until, token_id=token_id)
    enter(sandbox, State.STARTING, blocking_reason)


def end_wait(sandbox: Sandbox, error: ApiError) -> None:
    """Gives up waiting. A sandbox that has never started has no files, so it is deleted to free its name."""
    sandbox.error_code = error.code
    request_end(sandbox, State.STOPPED if sandbox.first_started_at else State.DELETED, error.cause)
    audit(sandbox.workspace, "sandbox.give_up", sandbox, reason=error.cause)
    log_failure(sandbox, error.code, error.cause)
    if sandbox.state == State.DELETING:
        leave_to_the_sweep(sandbox)


def request_end(sandbox: Sandbox, wanted: State, reason: str) -> None:
    """`wanted` is paused, stopped, deleted or expired. Billing stops now, however long the machine takes to halt."""
    if (run := sandbox.live_run) and not run.stop_requested_at:
        run.stop_requested_at = timezone.now()
        run.save(update_fields=["stop_requested_at"])

    sandbox.wanted = wanted
    _leave_queue(sandbox)
    if wanted == State.PAUSED:
        enter(sandbox, State.PAUSING, reason)
    elif wanted == State.STOPPED:
        enter(sandbox, State.STOPPING if run or sandbox.has_pause else State.STOPPED, reason)
    else:
        memory.meter_storage(sandbox)
        enter(sandbox, State.DELETING, reason)


def expire_if_due(sandbox: Sandbox) -> None:
    booting_first = sandbox.state == State.STARTING and not sandbox.is_expiry_settled
    if sandbox.expires_at <= timezone.now() and not booting_first:
        _expire(sandbox)


def record_report(sandbox_id: UUID, report: RunReport) -> Sandbox:
    """Applies a host's report. A report about any run but the live run is stale, and changes nothing."""
    received_at = timezone.now()
    with locked(sandbox_id) as sandbox:
        _apply_report(sandbox, report, received_at, by_its_request=False)
        return sandbox


def record_awaited_report(sandbox: Sandbox, report: RunReport) -> Sandbox:
    """A start that a request waits for counts only when that request reports it here, since its caller is then told."""
    received_at = timezone.now()
    with locked_again(sandbox) as sandbox:
        _apply_report(sandbox, report, received_at, by_its_request=True)
        return sandbox


def record_deletion(sandbox_id: UUID) -> Sandbox:
    with locked(sandbox_id) as sandbox:
        if sandbox.state == State.DELETING:
            sandbox.commands.all().delete()
            sandbox.mounts.all().delete()
            sandbox.terminal_shares.all().delete()
            Setup.objects.filter(pk=sandbox.id).delete()
            sandbox.mark_absent("setup")
            sandbox.encrypted_env = ""
            enter(sandbox, State(sandbox.wanted), sandbox.reason)
        return sandbox


def lease_seconds(sandbox: Sandbox, run: Run) -> float:
    """Returns the run's allowed total length: what is paid for, but not past expiry or the sandbox's run limit."""
    return min(run.hold.covered_seconds, _lifetime_seconds(sandbox, run), _seconds_left(sandbox))


def leave_to_the_sweep(sandbox: Sandbox) -> None:
    sandbox.retry_at = timezone.now()
    sandbox.save(update_fields=["retry_at"])


def _memory_of_first_start(sandbox: Sandbox) -> str:
    if sandbox.first_started_at:
        return ""
    if sandbox.forked_from_id:
        return MemoryFrom.FORK
    return MemoryFrom.SNAPSHOT if sandbox.disk.snapshot and sandbox.disk.snapshot.memory_bytes else ""


def _leave_queue(sandbox: Sandbox) -> None:
    if sandbox.is_waiting:
        DriveWait.objects.filter(pk=sandbox.id).delete()
        # This makes Django forget the row that it has cached.
        sandbox.drive_wait = None


def _seconds_left(sandbox: Sandbox) -> float:
    limit = sandbox.run_limit_seconds
    return math.inf if limit is None else max(limit - sandbox.ended_seconds, 0)


def _lifetime_seconds(sandbox: Sandbox, run: Run) -> float:
    if not sandbox.is_expiry_settled:
        return sandbox.ttl_seconds
    return max((sandbox.expires_at - (run.started_at or run.created_at)).total_seconds(), 0)


def _apply_report(
    sandbox: Sandbox, report: RunReport, received_at: datetime, *, by_its_request: bool
) -> None:
    run = sandbox.live_run
    if run is None or run.id != report.id:
        return

    # A resume that never got as far as running has left the saved memory as it was.
    has_failed_to_resume = (
        run.memory_from == MemoryFrom.PAUSE and not run.started_at and report.seconds is None
    )
    is_paused = report.pause is not None or has_failed_to_resume
    if report.memory_lost_because and report.seconds is not None and not run.started_at:
        memory.record_loss(sandbox, run, report)

    # A request fails if its machine has ended already, so that start does not count either.
    is_told_to_caller = by_its_request and sandbox.awaited_run and report.state != "ended"
    if run.undo_to and not run.started_at and not is_told_to_caller:
        report = report.model_copy(update={"seconds": None, "disk_bytes": None, "mounts": []})
    if report.mounts or report.state == "ended":
        attachments.record_use(sandbox, run, report, keeps_drives=is_paused)
    if report.seconds is not None and run.started_at is None:
        run.started_at = max(received_at - timedelta(seconds=report.seconds), run.created_at)
        run.from_warm_pool = report.from_warm_pool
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
        only=[*_STATE_COLUMNS, "first_started_at", "ttl_seconds", "expires_at"],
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
    seconds = run.billable_seconds(report.seconds or 0, sandbox.expires_at) if run.started_at else 0
    # Rounding up would charge for seconds of the pause.
    holds.close_hold(run.hold, seconds, rounds_up=not is_paused)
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
        _record_paused(sandbox, report)
    elif sandbox.state == State.STOPPING:
        enter(sandbox, State.STOPPED, sandbox.reason)
    elif report.cause == "lease_ended" and report.lease_seconds >= _lifetime_seconds(sandbox, run) - 1e-3:
        _expire(sandbox)
    else:
        _record_unexpected_end(sandbox, run, report)
    memory.meter_storage(sandbox)


def _record_paused(sandbox: Sandbox, report: RunReport) -> None:
    if sandbox.state == State.PAUSING:
        reason = sandbox.reason
    elif report.pause:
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
    elif report.cause == "lease_ended" and not _seconds_left(sandbox):
        reason = "It reached its task's limit. Its files are kept."
    elif report.cause == "lease_ended" and run.hold.short:
        reason = f"It used up {run.hold.shortage}. Its files are kept."
    else:
        reason = f"{_END_REASONS[report.cause or 'failed']} {report.detail}".strip()

    failed = run.started_at is None or report.cause in _FAILURES
    sandbox.wanted = State.STOPPED
    enter(sandbox, State.FAILED if failed else State.STOPPED, reason)
    audit(sandbox.workspace, "sandbox.fail" if failed else "sandbox.stop", sandbox, reason=reason)


def _expire(sandbox: Sandbox) -> None:
    if sandbox.wanted not in (State.DELETED, State.EXPIRED):
        request_end(sandbox, State.EXPIRED, EXPIRY_REASON)
        audit(sandbox.workspace, "sandbox.expire", sandbox)
        leave_to_the_sweep(sandbox)


def enter(sandbox: Sandbox, state: State, reason: str, *, only: Sequence[str] | None = None) -> None:
    """Saves the whole sandbox in its new state, or `only` some columns."""
    if sandbox.state == State.RUNNING:
        forget_cached(sandbox)
    has_settled = state != sandbox.state and state not in IN_TRANSITION
    _set_state(sandbox, state, reason)
    sandbox.save(update_fields=only)
    if has_settled:
        _announce(sandbox)
    if state in GONE and sandbox.disk.image and sandbox.disk.image.deleted_at:
        collect_soon(sandbox.workspace_id)
    notify_pages(sandbox.workspace_id)


def _set_state(sandbox: Sandbox, state: State, reason: str) -> None:
    # An update in the middle of a transition must not postpone the sweep that is about to finish the transition.
    if state != sandbox.state or not sandbox.retry_at:
        sandbox.retry_at = timezone.now() + TAKEOVER_AFTER if state in IN_TRANSITION else None
    sandbox.state = state
    sandbox.reason = reason


def _announce(sandbox: Sandbox) -> None:
    facts = {
        name: getattr(sandbox, name) for name in ("id", "name", "state", "reason", "labels", "expires_at")
    }
    totals = {"billed_seconds": sandbox.ended_seconds, "cost": to_text(sandbox.ended_cost)}
    emit(sandbox.workspace_id, f"sandbox.{sandbox.state}", creator=sandbox.creator_email, **facts, **totals)
