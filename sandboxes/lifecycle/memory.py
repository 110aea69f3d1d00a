"""Keeps the records of a sandbox's saved memory, and of the processes in it."""

from uuid import UUID

from django.utils import timezone

from billing.metering import meters
from common.errors import ApiError
from hypervisor.protocol.messages import RunReport
from sandboxes.models import GONE, IN_TRANSITION, Host, MemoryFrom, Pause, Run, Sandbox, Setup, Size, State

_UNFINISHED = ("queued", "running")


def meter_storage(sandbox: Sandbox) -> None:
    """While a sandbox is not running, what it has saved is charged: a pause's memory and disk, or a persistent disk."""
    if not (sandbox.has_pause or sandbox.is_persistent):
        return
    pause = sandbox.pause if sandbox.has_pause and sandbox.wanted != State.STOPPED else None
    is_free = sandbox.wanted in GONE or not (pause or sandbox.is_persistent)
    if is_free or ((run := sandbox.live_run) and run.started_at):
        meters.stop_metering(sandbox.workspace_id, sandbox.id)
    elif size_bytes := sandbox.disk.used_bytes + (pause.memory_bytes if pause else 0):
        meters.record_size(sandbox.workspace_id, sandbox.subject, size_bytes, token_id=sandbox.token_id)


def record_pause(sandbox: Sandbox, run: Run, report: RunReport) -> None:
    assert report.pause
    because = report.pause.frozen_because[:500]
    facts = {
        "run": run,
        "idle_seconds": 0,
        "memory_bytes": report.pause.memory_bytes,
        "frozen_mib": run.memory_mib if because else 0,
        "frozen_because": because,
    }
    sandbox.pause, _ = Pause.objects.update_or_create(sandbox=sandbox, defaults=facts)
    sandbox.commands.filter(state__in=_UNFINISHED).update(is_paused=True)


def forget_pause(sandbox: Sandbox) -> None:
    """The memory is in use again, or is gone."""
    Pause.objects.filter(pk=sandbox.id).delete()
    sandbox.mark_absent("pause")
    sandbox.commands.filter(state__in=_UNFINISHED).update(is_paused=False)
    if not sandbox.is_persistent:
        meters.stop_metering(sandbox.workspace_id, sandbox.id)


def move_processes(sandbox: Sandbox, earlier: Run, run: Run) -> None:
    """Whatever was tied to the run before a pause belongs to the run after it."""
    sandbox.commands.filter(state__in=_UNFINISHED).update(run=run)
    sandbox.terminal_shares.filter(run_id=earlier.id).update(run_id=run.id)
    if sandbox.has_setup and sandbox.setup.done_in_run == earlier.id:
        sandbox.setup.done_in_run = run.id
        sandbox.setup.save(update_fields=["done_in_run"])


def record_loss(sandbox: Sandbox, run: Run, report: RunReport) -> None:
    """The run has booted from the disk instead, so the setup of each start is due again."""
    run.booted_in = None
    run.memory_note = f"It started from its disk, without its processes. {report.memory_lost_because}"[:1000]
    run.save(update_fields=["booted_in", "memory_note"])
    Setup.objects.filter(pk=sandbox.id).update(done_in_run=None)
    if sandbox.has_setup:
        sandbox.setup.done_in_run = None


def require_memory_to_copy(sandbox: Sandbox) -> Run:
    """Returns the run whose machine a fork or a snapshot would copy."""
    if hasattr(sandbox, "task") or sandbox.disk.is_for_build:
        work = "an image's build" if sandbox.disk.is_for_build else "a task"
        raise ApiError(
            "conflict", f"The sandbox {sandbox} belongs to {work}, so its memory cannot be copied."
        )
    if sandbox.state not in (State.RUNNING, State.PAUSED) or not sandbox.run:
        advice = (
            "Try again in a moment."
            if sandbox.state in IN_TRANSITION
            else "Only a running or a paused one has."
        )
        raise ApiError(
            "not_running", f"The sandbox {sandbox} is {sandbox.state}, and has no memory to copy. {advice}"
        )
    if sandbox.state == State.PAUSED and sandbox.has_pause and sandbox.pause.frozen_because:
        raise ApiError("cannot_save", sandbox.pause.frozen_because)
    return sandbox.run


def warning_about_frozen(host: Host) -> str:
    """For an operator who may be about to reboot the host."""
    count = Pause.objects.filter(run__host=host, frozen_mib__gt=0).count()
    return (
        f"Sandboxes that are frozen in the memory of {host}, and that a reboot stops: {count}."
        if count
        else ""
    )


def size_of_machine(sandbox: Sandbox) -> Size:
    """The size that the sandbox runs with, which a change for its next start does not affect."""
    assert sandbox.run
    return Size.objects.get(name=sandbox.run.hold.size)


def describe_commands(sandbox: Sandbox, ids: list[UUID]) -> dict[str, dict[str, str]]:
    """Returns what a copy of the sandbox's memory needs in order to list these commands."""
    rows = sandbox.commands.filter(id__in=ids).values_list("id", "line", "creator_email")
    return {str(key): {"line": line, "creator_email": email} for key, line, email in rows}


def list_inherited_commands(sandbox: Sandbox, run: Run, report: RunReport) -> None:
    """Like Sandglass's own commands, these have no creator, and so take no place in the workspace's limit."""
    if run.memory_from == MemoryFrom.FORK and sandbox.forked_from:
        originals = describe_commands(sandbox.forked_from, list(report.inherited_commands.values()))
    else:
        originals = sandbox.disk.snapshot.commands if sandbox.disk.snapshot else {}

    common = {
        "workspace_id": sandbox.workspace_id,
        "sandbox": sandbox,
        "run": run,
        "started_at": timezone.now(),
    }
    rows = [
        sandbox.commands.model(id=own, **common, **originals[str(original)])
        for own, original in report.inherited_commands.items()
        if str(original) in originals
    ]
    sandbox.commands.model.objects.bulk_create(rows, ignore_conflicts=True)
