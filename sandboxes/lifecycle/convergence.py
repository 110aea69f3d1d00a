"""Moves a sandbox from its current state to its wanted state, by calling its host.

The request that set the wanted state calls this immediately. The sweep calls it for whatever a crash left half done.
Both may run at the same time, since every step can be repeated. The exception is a start that a request waits for:
the sweep never finishes such a start, since the request may already have reported failure.
"""

from datetime import timedelta
from uuid import UUID

from django.dispatch import Signal
from django.utils import timezone

from common.callers import require_caller
from common.errors import ApiError
from hypervisor.protocol.messages import RESTORE_MIB_PER_SECOND, PauseSpec, RunReport, RunSpec
from sandboxes.background import queue_for_worker
from sandboxes.drives import attachments
from sandboxes.hosts.client import call_host
from sandboxes.images import delivery
from sandboxes.lifecycle.failed_starts import withdraw_start
from sandboxes.lifecycle.heartbeats import heartbeat
from sandboxes.lifecycle.last_snapshot import save_last_snapshot, wait_for_revoked_host
from sandboxes.lifecycle.pausing import allow_freezing, keep_running, record_pause_given_up
from sandboxes.lifecycle.reports import record_awaited_report, record_report
from sandboxes.lifecycle.transitions import TAKEOVER_AFTER, lease_seconds, record_deletion
from sandboxes.models import IN_TRANSITION, Disk, Host, MemoryFrom, Run, Sandbox, State, WorkspacePolicy
from sandboxes.network_policy import policy_of
from sandboxes.secrets.delivery import catch_up, secrets_for_host

# A start that was handed to the workers is undone after this long, since its user no longer expects it.
ABANDON_START_AFTER = timedelta(minutes=5)

# Sent with `sandbox` and the `terminals` that have ended with its pause, which no run will report.
terminals_ended = Signal()


def await_start(sandbox: Sandbox) -> Sandbox:
    """Starts the run for a request that waits for it. If the host fails, the start is withdrawn before this returns."""
    # Forks are started together, by the request that makes them.
    if (run := sandbox.awaited_run) and run.memory_from != MemoryFrom.FORK:
        try:
            with heartbeat(Run.objects.filter(id=run.id), "abandon_at", due=run.abandon_at):
                report = _start(sandbox, run)
        except ApiError as error:
            if error.code == "host_unreachable":
                # Until this host's next report, placement prefers any other host.
                Host.objects.filter(id=sandbox.disk.host_id).update(trouble=error.message)
            return withdraw_start(sandbox.id, run.id, error)
        # If the caller has disconnected, the sweep withdraws the start, unless a retry takes it over first.
        require_caller()
        sandbox = record_awaited_report(sandbox, report)
        if sandbox.host.is_silent:
            # During a slow boot, the host's last report as read before the boot has grown old.
            sandbox.host.refresh_from_db()
    return converge_if_possible(sandbox)


def converge_if_possible(sandbox: Sandbox) -> Sandbox:
    """The wanted state is saved, so a host's failure only delays the change. The returned `reason` then says so."""
    try:
        return converge(sandbox)
    except ApiError as error:
        sandbox = Sandbox.objects.get(id=sandbox.id)
        if sandbox.state in IN_TRANSITION:
            cause = "is not answering" if error.code == "host_unreachable" else "reported an error"
            charge = "" if sandbox.state == State.STARTING else " The charge has ended."
            sandbox.reason += f" Its host {cause}, and Sandglass goes on trying.{charge}"
        return sandbox


def converge(sandbox: Sandbox) -> Sandbox:
    """Raises an `ApiError` if the host is unreachable. The sweep then keeps trying."""
    if sandbox.state == State.STARTING and sandbox.live_run and not sandbox.awaited_run:
        sandbox = record_report(sandbox.id, _start(sandbox, sandbox.live_run))

    if sandbox.state == State.PAUSING and sandbox.has_pause and (run := sandbox.live_run):
        sandbox = _pause(sandbox, run)

    if sandbox.state in (State.STOPPING, State.DELETING) and (run := sandbox.live_run):
        with call_host(sandbox.host) as host:
            report = host.stop_run(
                run.id, keep_files=sandbox.state == State.STOPPING or sandbox.keeps_snapshot
            )
        sandbox = record_report(sandbox.id, report)

    if sandbox.state in (State.STOPPING, State.DELETING) and sandbox.has_pause:
        if not sandbox.host.is_revoked:
            with call_host(sandbox.host) as host:
                terminals = host.give_up_pause(sandbox.id, sandbox.pause.run_id)
            terminals_ended.send(Sandbox, sandbox=sandbox, terminals=terminals)
        sandbox = record_pause_given_up(sandbox.id)

    if sandbox.keeps_snapshot and sandbox.host.is_revoked:
        return wait_for_revoked_host(sandbox)
    if sandbox.keeps_snapshot:
        save_last_snapshot(sandbox)
    if sandbox.state == State.DELETING:
        if sandbox.host.is_revoked:
            # A revoked host cannot be called, and may never return. If it does return, the disk is erased then.
            Disk.objects.filter(pk=sandbox.id).update(erase_at=timezone.now())
        else:
            with call_host(sandbox.host) as host:
                host.delete_sandbox(sandbox.id)
        sandbox = record_deletion(sandbox.id)
    return sandbox


def spec_of(sandbox: Sandbox, run: Run) -> RunSpec:
    is_resume = run.memory_from == MemoryFrom.PAUSE
    return RunSpec(
        id=run.id,
        sandbox_id=sandbox.id,
        host_name=sandbox.name,
        vcpus=run.vcpus,
        memory_mib=run.memory_mib,
        disk_gib=sandbox.disk.least_gib if is_resume else sandbox.disk.size_gib,
        may_create_disk=sandbox.first_started_at is None,
        lease_seconds=lease_seconds(sandbox, run),
        # The policy is read again, since a change to it reaches only the sandboxes that were committed by then.
        network=policy_of(sandbox, WorkspacePolicy.objects.get(pk=sandbox.workspace_id)),
        secrets=secrets_for_host(sandbox),
        snapshot_id=sandbox.disk.snapshot_id,
        memory_from=run.memory_from or None,
        mounts=attachments.specs_of(run) if sandbox.may_have_mounts else [],
        **delivery.run_options(sandbox),
    )


def _start(sandbox: Sandbox, run: Run) -> RunReport:
    loading = timedelta(seconds=run.memory_mib / RESTORE_MIB_PER_SECOND if run.memory_from else 0)
    if timezone.now() - run.created_at < ABANDON_START_AFTER + loading:
        report = delivery.start_with_images(sandbox, spec := spec_of(sandbox, run))
        catch_up(sandbox, run, spec.secrets)
        return report

    with call_host(sandbox.host) as host:
        is_resume = run.memory_from == MemoryFrom.PAUSE
        report = host.pause_run(run.id, PauseSpec(may_freeze=True)) if is_resume else host.stop_run(run.id)
        return report.model_copy(update={"detail": report.detail or "Its host was unreachable for too long."})


def _pause(sandbox: Sandbox, run: Run) -> Sandbox:
    """The host is first asked to save the memory. Only if it cannot does the workspace's limit on freezing matter."""
    try:
        try:
            report = _ask_to_pause(sandbox, run)
        except ApiError as error:
            if error.code != "cannot_save":
                raise
            if (sandbox := allow_freezing(sandbox.id, run.id, error)).state != State.PAUSING:
                return sandbox
            report = _ask_to_pause(sandbox, run)
    except ApiError as error:
        if error.code == "host_unreachable":
            raise
        return keep_running(sandbox.id, run.id, error)
    return record_report(sandbox.id, report)


def _ask_to_pause(sandbox: Sandbox, run: Run) -> RunReport:
    may_freeze = sandbox.pause.frozen_mib > 0
    # The attempt to save has itself kept the machine busy.
    wanted = PauseSpec(may_freeze=may_freeze, idle_seconds=0 if may_freeze else sandbox.pause.idle_seconds)
    with call_host(sandbox.host) as host:
        return host.pause_run(run.id, wanted)


def converge_soon(sandbox_id: UUID) -> None:
    queue_for_worker("finish_transition", sandbox_id, TAKEOVER_AFTER.seconds)
