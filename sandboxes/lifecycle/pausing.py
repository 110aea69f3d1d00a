"""The changes of state around a pause. Nothing here calls a host."""

from uuid import UUID

from django.db import transaction
from django.db.models import F, Sum

from billing.prices.lists import current_prices
from common.errors import ApiError
from common.quantities import format_seconds
from sandboxes.drives import attachments
from sandboxes.hosts.placement import claim_host, open_capacities
from sandboxes.lifecycle import memory
from sandboxes.lifecycle.failure_log import log_failure
from sandboxes.lifecycle.transitions import begin_run, enter, leave_to_the_sweep, request_end
from sandboxes.locks import locked
from sandboxes.models import OnIdle, Pause, Sandbox, Size, State, WorkspacePolicy
from workspaces.audit.log import audit


def request_pause(sandbox: Sandbox, reason: str, *, idle_seconds: int = 0) -> None:
    """The sandbox is running, and locked."""
    assert sandbox.run
    sandbox.pause = Pause.objects.create(sandbox=sandbox, run=sandbox.run, idle_seconds=idle_seconds)
    sandbox.error_code = ""
    request_end(sandbox, State.PAUSED, reason)


def end_if_idle(sandbox_id: UUID, run_id: UUID) -> None:
    with locked(sandbox_id) as sandbox:
        if sandbox.state != State.RUNNING or sandbox.run_id != run_id or not sandbox.idle_stop_seconds:
            return
        reason = f"It was idle for {format_seconds(sandbox.idle_stop_seconds)}."
        if sandbox.on_idle == OnIdle.PAUSE:
            request_pause(sandbox, reason, idle_seconds=sandbox.idle_stop_seconds)
        else:
            reason = f"{reason} Its files are kept."
            request_end(sandbox, State.STOPPED, reason)
        audit(sandbox.workspace, f"sandbox.{sandbox.on_idle}", sandbox, reason=reason)
        leave_to_the_sweep(sandbox)


def allow_freezing(sandbox_id: UUID, run_id: UUID, cause: ApiError) -> Sandbox:
    """Lets a sandbox whose memory cannot be saved hold it on its host, or raises an error if its workspace may not."""
    with locked(sandbox_id) as sandbox:
        run = sandbox.live_run
        if sandbox.state != State.PAUSING or not run or run.id != run_id or sandbox.pause.frozen_mib:
            return sandbox

        limit_gib = (
            WorkspacePolicy.objects.select_for_update(no_key=True)
            .get(pk=sandbox.workspace_id)
            .frozen_limit_gib
        )
        frozen = Pause.objects.filter(frozen_mib__gt=0, sandbox__workspace=sandbox.workspace_id)
        held_mib = frozen.aggregate(total=Sum("frozen_mib", default=0))["total"]
        # A resume that is being undone has no credit to go on running with.
        if run.started_at and held_mib + run.memory_mib > limit_gib * 1024:
            raise ApiError(
                "cannot_save",
                f"{cause.cause} Nor can it be frozen in place, since {sandbox.workspace} may hold {limit_gib} GiB of "
                f"memory that way, and holds {held_mib / 1024:g}.",
            )
        sandbox.pause.frozen_mib = run.memory_mib
        sandbox.pause.save(update_fields=["frozen_mib"])
        return sandbox


def keep_running(sandbox_id: UUID, run_id: UUID, error: ApiError) -> Sandbox:
    """Takes back a pause that the host has refused. The run goes on, and is charged as if nobody had asked."""
    with locked(sandbox_id) as sandbox:
        run = sandbox.live_run
        if sandbox.state != State.PAUSING or not run or run.id != run_id:
            return sandbox
        if not run.started_at:
            raise error

        reason = f"It could not be paused, and is still running. {error.cause}"[:1000]
        is_in_use_again = sandbox.pause.idle_seconds and error.code == "conflict"
        run.stop_requested_at, run.memory_note = None, run.memory_note if is_in_use_again else reason
        run.save(update_fields=["stop_requested_at", "memory_note"])
        sandbox.pause.delete()
        sandbox.mark_absent("pause")
        sandbox.wanted, sandbox.error_code = State.RUNNING, "" if is_in_use_again else error.code
        enter(sandbox, State.RUNNING, reason)
        audit(sandbox.workspace, "sandbox.keep_running", sandbox, reason=error.cause)
        return sandbox


def begin_resume(sandbox: Sandbox, reason: str, *, token_id: UUID | None, undo_to: State | None) -> None:
    """The machine has the size and the drives that it was paused with, whatever has been changed for its next start."""
    earlier = sandbox.run
    assert earlier
    if (price := current_prices().get(earlier.hold.size)) is None:
        raise ApiError(
            "conflict",
            f"The size {earlier.hold.size} has no price any more. Ask the operator to give it one.",
        )

    attachments.lock_drives(mounts := attachments.mounts_of(earlier))
    # A frozen machine has its memory already.
    needed_mib = 0 if sandbox.pause.frozen_mib else earlier.memory_mib
    size = Size(name=earlier.hold.size, vcpus=earlier.vcpus, memory_mib=needed_mib)
    claim_host(size, open_capacities(only=sandbox.host), only=sandbox.host)
    if mounts:
        attachments.release(sandbox)
    begin_run(sandbox, price, reason, mounts=mounts, token_id=token_id, undo_to=undo_to, resuming=earlier)
    assert sandbox.run
    memory.move_processes(sandbox, earlier, sandbox.run)


def resume_after_restart(sandbox_id: UUID) -> bool:
    """Returns whether a run has begun. If it cannot, the sandbox stays paused and says why."""
    with locked(sandbox_id) as sandbox:
        due = Pause.objects.filter(pk=sandbox_id, resumes_left__gt=0)
        if sandbox.state != State.PAUSED or not due.update(resumes_left=F("resumes_left") - 1):
            return False
        assert sandbox.run
        try:
            with transaction.atomic():
                reason = "It was resumed after its host had restarted."
                begin_resume(sandbox, reason, token_id=sandbox.run.hold.token_id, undo_to=None)
                audit(sandbox.workspace, "sandbox.resume", sandbox, reason=reason)
                return True
        except ApiError as error:
            if not due.exists():
                _stay_paused(Sandbox.objects.get(id=sandbox_id), error)
            return False


def record_pause_given_up(sandbox_id: UUID) -> Sandbox:
    with locked(sandbox_id) as sandbox:
        if sandbox.state in (State.STOPPING, State.DELETING) and sandbox.has_pause and not sandbox.live_run:
            attachments.release(sandbox)
            memory.forget_pause(sandbox)
            memory.meter_storage(sandbox)
            sandbox.needs_restart = False
            enter(
                sandbox, State.STOPPED if sandbox.state == State.STOPPING else State.DELETING, sandbox.reason
            )
        return sandbox


def _stay_paused(sandbox: Sandbox, error: ApiError) -> None:
    sandbox.error_code = error.code
    reason = "Its host paused it in order to restart, and it could not be resumed. "
    enter(sandbox, State.PAUSED, (reason + error.cause)[:1000])
    audit(sandbox.workspace, "sandbox.give_up", sandbox, reason=sandbox.reason)
    log_failure(sandbox, error.code, error.cause)
