"""Changes a sandbox's state in the database, following requests and deadlines.

Nothing here calls a host. Locks are taken in one order: sandbox, snapshot, drives, host, wallet.
"""

import math
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from billing.metering import holds
from billing.money import to_text
from billing.prices.lists import Price
from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.access import forget_cached
from sandboxes.drives import attachments
from sandboxes.drives.models import Mount
from sandboxes.images.collection import collect_soon
from sandboxes.lifecycle import memory
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.heartbeats import next_deadline
from sandboxes.lifecycle.running_limits import check_running_limits
from sandboxes.locks import locked
from sandboxes.models import (
    GONE,
    IN_TRANSITION,
    DriveWait,
    MemoryFrom,
    Run,
    Sandbox,
    Setup,
    State,
)
from workspaces.audit.log import audit
from workspaces.webhooks.events import emit

# How long the sweep leaves a transition to the request that began it.
TAKEOVER_AFTER = timedelta(seconds=10)

EXPIRY_REASON = "It reached the end of its lifetime."

STATE_COLUMNS = ("state", "reason", "retry_at")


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
    sandbox.save(update_fields=[*STATE_COLUMNS, "run", "wanted", "error_code"])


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
        booted_in=resuming.boot_id if resuming else None,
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
        if sandbox.has_pause:
            memory.meter_storage(sandbox)
        enter(sandbox, State.STOPPING if run or sandbox.has_pause else State.STOPPED, reason)
    else:
        memory.meter_storage(sandbox)
        enter(sandbox, State.DELETING, reason)


def expire_if_due(sandbox: Sandbox) -> None:
    booting_first = sandbox.state == State.STARTING and not sandbox.is_expiry_settled
    if sandbox.expires_at <= timezone.now() and not booting_first:
        expire(sandbox)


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
    return min(run.hold.covered_seconds, lifetime_seconds(sandbox, run), seconds_left(sandbox))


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


def seconds_left(sandbox: Sandbox) -> float:
    limit = sandbox.run_limit_seconds
    return math.inf if limit is None else max(limit - sandbox.ended_seconds, 0)


def lifetime_seconds(sandbox: Sandbox, run: Run) -> float:
    if not sandbox.is_expiry_settled:
        return sandbox.ttl_seconds
    return max((sandbox.expires_at - (run.started_at or run.created_at)).total_seconds(), 0)


def expire(sandbox: Sandbox) -> None:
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
