"""Takes a sandbox from the state it is in to the one that is wanted.

The request that made the wish calls this at once. The sweep calls it for whatever a crash left half
done. Both at the same time is harmless, since every step can be repeated.
"""

from datetime import timedelta

from django.utils import timezone

from hypervisor.api.messages import RunReport, RunSpec
from sandboxes.hosts.calls import calling
from sandboxes.lifecycle.transitions import lease_seconds, record_deletion, record_report
from sandboxes.models import Rules, Run, Sandbox, State
from sandboxes.network import policy_of
from sandboxes.storage import attachments

# Nobody is waiting for a start this old, so it is undone instead of finished.
ABANDON_START_AFTER = timedelta(minutes=5)


def converge(sandbox: Sandbox) -> Sandbox:
    """Raises a refusal if the host is unreachable, and the sweep then goes on trying."""
    if sandbox.state == State.STARTING and sandbox.live_run:
        before, sandbox = sandbox, record_report(sandbox.id, _start(sandbox, sandbox.live_run))
        # These never change, and the caller is spared reading them again.
        sandbox.workspace, sandbox.host, sandbox.size = before.workspace, before.host, before.size

    if sandbox.state in (State.STOPPING, State.DELETING) and (run := sandbox.live_run):
        with calling(sandbox.host) as host:
            report = host.stop_run(run.id, keep_files=sandbox.state == State.STOPPING)
        sandbox = record_report(sandbox.id, report)

    if sandbox.state == State.DELETING:
        if sandbox.host.is_revoked:
            # It cannot be told, and may never return. If it does, the disk is erased then.
            Sandbox.objects.filter(id=sandbox.id).update(erase_at=timezone.now())
        else:
            with calling(sandbox.host) as host:
                host.delete_sandbox(sandbox.id)
        sandbox = record_deletion(sandbox.id)
    return sandbox


def _start(sandbox: Sandbox, run: Run) -> RunReport:
    spec = RunSpec(
        id=run.id,
        sandbox_id=sandbox.id,
        host_name=sandbox.name,
        vcpus=run.vcpus,
        memory_mib=run.memory_mib,
        disk_gib=sandbox.disk_gib,
        may_create_disk=sandbox.first_started_at is None,
        lease_seconds=lease_seconds(sandbox, run),
        network=policy_of(sandbox, Rules.objects.get(pk=sandbox.workspace_id)),
        snapshot_id=sandbox.snapshot_id,
        mounts=attachments.specs_of(run),
    )
    with calling(sandbox.host) as host:
        if timezone.now() - run.created_at < ABANDON_START_AFTER:
            return host.start_run(spec)

        report = host.stop_run(run.id)
        return report.model_copy(update={"detail": report.detail or "Its host was unreachable for too long."})
