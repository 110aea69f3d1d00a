"""Saves the disk of an expired sandbox that asked for that. The disk is not deleted until the snapshot is ready.

Neither a quota nor a lack of credit prevents it, since the alternative is to lose the files.
"""

import uuid

from django.utils import timezone

from billing.metering import meters
from common.notifications import notify_pages
from sandboxes.hosts.client import call_host
from sandboxes.locks import locked
from sandboxes.models import Sandbox, Snapshot
from workspaces.audit.log import audit


def save_last_snapshot(sandbox: Sandbox) -> None:
    """The machine has stopped. Raises an error if the host fails, and the sweep then tries again."""
    with locked(sandbox.id) as sandbox:
        if not sandbox.keeps_snapshot:
            return
        snapshot, _ = Snapshot.objects.get_or_create(id=_snapshot_id(sandbox), defaults=_details(sandbox))
    if not snapshot.is_ready:
        with call_host(sandbox.host) as host:
            used_bytes = host.save_snapshot(snapshot.id, sandbox.id).used_bytes
        _finish(sandbox, used_bytes)


def wait_for_revoked_host(sandbox: Sandbox) -> Sandbox:
    """The host may join again with its disks, so only a person can decide to give the files up."""
    with locked(sandbox.id) as sandbox:
        if sandbox.keeps_snapshot:
            sandbox.reason = (
                "It has expired. Its snapshot waits for its revoked host. Delete it to give the files up."
            )
            sandbox.save(update_fields=["reason"])
        return sandbox


def give_up_last_snapshot(sandbox: Sandbox) -> None:
    """The caller has locked the sandbox."""
    now = timezone.now()
    Snapshot.objects.filter(id=_snapshot_id(sandbox), is_ready=False).update(deleted_at=now, erase_at=now)


def _snapshot_id(sandbox: Sandbox) -> uuid.UUID:
    return uuid.uuid5(sandbox.id, "expiry")


def _details(sandbox: Sandbox) -> dict[str, object]:
    names = ("workspace", "host", "size", "labels", "creator_email", "token")
    taken = Snapshot.objects.filter(
        workspace=sandbox.workspace_id, name=sandbox.name, deleted_at=None
    ).exists()
    return {
        **{name: getattr(sandbox, name) for name in names},
        "name": f"{sandbox.name[:54].rstrip('-')}-{sandbox.id.hex[:8]}" if taken else sandbox.name,
        "disk_gib": sandbox.disk.least_gib,
        "source": sandbox,
        "setup_seconds": sandbox.ended_seconds,
    }


def _finish(sandbox: Sandbox, used_bytes: int) -> None:
    with locked(sandbox.id) as sandbox:
        snapshot = Snapshot.objects.select_for_update(no_key=True).get(id=_snapshot_id(sandbox))
        if snapshot.is_ready or snapshot.deleted_at:
            return
        snapshot.is_ready, snapshot.used_bytes = True, used_bytes
        snapshot.save(update_fields=["is_ready", "used_bytes"])
        meters.record_size(snapshot.workspace_id, snapshot.subject, used_bytes, token_id=snapshot.token_id)
        sandbox.reason = f"It reached the end of its lifetime. Its files are in the snapshot {snapshot}."
        sandbox.save(update_fields=["reason"])
        audit(sandbox.workspace, "snapshot.create", snapshot, sandbox=sandbox.name)
        audit(sandbox.workspace, "sandbox.snapshot", sandbox, snapshot=snapshot.name)
        notify_pages(sandbox.workspace_id)
