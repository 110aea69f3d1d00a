"""Saves a sandbox's whole disk under a name, with its memory if that is wanted, and deletes such snapshots."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, Sum
from django.utils import timezone

from billing.metering import meters
from common.callers import require_caller
from common.errors import ApiError
from common.names import clean_name
from common.notifications import notify_pages
from hypervisor.protocol.messages import SnapshotReport
from sandboxes.access import activity_of, require_control
from sandboxes.drives import attachments
from sandboxes.hosts.client import call_host
from sandboxes.idempotency import key_digest, key_was_used
from sandboxes.images.collection import collect_soon
from sandboxes.lifecycle.heartbeats import heartbeat, next_deadline
from sandboxes.lifecycle.memory import describe_commands, require_memory_to_copy, size_of_machine
from sandboxes.models import GONE_OR_GOING, KEPT, Sandbox, Snapshot
from sandboxes.storage import erasure
from sandboxes.storage.access import refuse_if_in_preset, require_change
from sandboxes.storage.quotas import check_limits_for
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor


def save_snapshot(
    *, actor: Actor, sandbox: Sandbox, name: str, memory: bool = False, idempotency_key: str = ""
) -> Snapshot:
    """Saves a snapshot. A running sandbox keeps running, and its drives and variables are not included.

    With `memory`, sandboxes that are created from it begin with its running processes.

    Repeating an idempotency key returns the same snapshot, and finishes it if its request was interrupted.
    """
    require_control(actor, sandbox)
    name, digest = clean_name(name), key_digest(actor, idempotency_key)
    snapshot = _earlier_attempt(sandbox, name, digest) or _insert(actor, sandbox, name, digest, memory=memory)
    if snapshot.is_ready:
        return snapshot

    unfinished = Snapshot.objects.filter(id=snapshot.id, is_ready=False, deleted_at=None)
    try:
        with heartbeat(unfinished, "erase_at", due=snapshot.erase_at), call_host(sandbox.host) as host:
            report = host.save_snapshot(snapshot.id, sandbox.id, with_memory=memory)
    except ApiError:
        unfinished.update(deleted_at=timezone.now(), erase_at=timezone.now())
        snapshot.refresh_from_db()
        # Another request with the same key may have finished the snapshot.
        if not snapshot.is_ready:
            raise
        return snapshot
    require_caller()
    return _finish(actor, snapshot.id, report)


def delete_snapshot(*, actor: Actor, snapshot: Snapshot) -> Snapshot:
    """Deletes a snapshot. Sandboxes that were created from it have their own disks, and are not affected."""
    require_change(actor, snapshot)
    with transaction.atomic():
        snapshot = Snapshot.objects.select_for_update(no_key=True).get(id=snapshot.id)
        refuse_if_in_preset(snapshot)
        unstarted = Sandbox.objects.filter(disk__snapshot=snapshot, first_started_at=None).exclude(
            state__in=GONE_OR_GOING
        )
        if copy := unstarted.first():
            message = (
                f"The sandbox {copy} has not started yet, and needs {snapshot} for that. "
                "Try again once it has run, or delete it."
            )
            raise ApiError("conflict", message)
        if not snapshot.deleted_at:
            audit(actor, "snapshot.delete", snapshot)
            erasure.mark_deleted(snapshot)
    erasure.erase(snapshot)
    if snapshot.source.disk.image_id:
        collect_soon(snapshot.workspace_id)
    return snapshot


def _earlier_attempt(sandbox: Sandbox, name: str, digest: str) -> Snapshot | None:
    """Returns the snapshot that has this idempotency key, ignoring abandoned attempts."""
    if not digest:
        return None

    attempts = Snapshot.objects.filter(workspace=sandbox.workspace_id, idempotency_digest=digest)
    earlier = attempts.filter(Q(is_ready=True) | Q(deleted_at=None)).first()
    if earlier and (earlier.source_id, earlier.name) != (sandbox.id, name):
        raise key_was_used()
    return earlier


@transaction.atomic
def _insert(actor: Actor, sandbox: Sandbox, name: str, digest: str, *, memory: bool) -> Snapshot:
    if sandbox.wanted not in KEPT or not sandbox.first_started_at:
        raise ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}, and has no disk to save.")
    if memory and attachments.mounts_of(require_memory_to_copy(sandbox)):
        cause = f"A snapshot leaves out drives, so it cannot keep the memory of {sandbox}, which has some mounted."
        raise ApiError("cannot_save", cause, field="memory")
    count = actor.workspace.snapshots.filter(deleted_at=None, is_ready=True).count()
    check_limits_for(actor, "snapshot", count, sandbox.labels)
    details = {
        **{field: getattr(sandbox, field) for field in ("host", "labels")},
        "size": size_of_machine(sandbox) if memory else sandbox.size,
        "disk_gib": sandbox.disk.least_gib,
        "source": sandbox,
        "creator_email": actor.user.email,
        "token": actor.token,
        "setup_seconds": _setup_seconds(sandbox),
        "erase_at": next_deadline(),
        "idempotency_digest": digest,
    }
    snapshot, is_new = Snapshot.objects.get_or_create(
        workspace=actor.workspace, name=name, deleted_at=None, defaults=details
    )
    if is_new or (digest and (snapshot.idempotency_digest, snapshot.source_id) == (digest, sandbox.id)):
        return snapshot

    if snapshot.is_ready:
        message = f"There is already a snapshot named {name}. Delete it, or choose another name."
    else:
        message = f"A snapshot named {name} is being saved. Try again in a moment, or choose another name."
    raise ApiError("conflict", message, field="name")


@transaction.atomic
def _finish(actor: Actor, snapshot_id: UUID, report: SnapshotReport) -> Snapshot:
    snapshot = Snapshot.objects.select_for_update(no_key=True).get(id=snapshot_id)
    if snapshot.is_ready:
        return snapshot
    if snapshot.deleted_at:
        raise ApiError(
            "unavailable", f"The snapshot {snapshot} was not saved: its request was cut short. Try again."
        )

    snapshot.is_ready, snapshot.erase_at = True, None
    snapshot.used_bytes, snapshot.memory_bytes = report.used_bytes, report.memory_bytes
    snapshot.commands = describe_commands(snapshot.source, report.commands)
    snapshot.save(update_fields=["is_ready", "erase_at", "used_bytes", "memory_bytes", "commands"])
    meters.record_size(snapshot.workspace_id, snapshot.subject, report.used_bytes, token_id=snapshot.token_id)
    kept = {"memory": True} if report.memory_bytes else {}
    audit(actor, "snapshot.create", snapshot, sandbox=snapshot.source.name, **kept)
    audit(actor, "sandbox.snapshot", snapshot.source, snapshot=snapshot.name, **kept)
    notify_pages(snapshot.workspace_id)
    return snapshot


def _setup_seconds(sandbox: Sandbox) -> float:
    """Estimates setup time: the time that commands took or, if a terminal was opened, the whole running time."""
    commands = sandbox.commands.aggregate(total=Sum(F("ended_at") - F("started_at")))["total"]
    ran = sum(
        ((run.ended_at or timezone.now()) - run.started_at for run in sandbox.runs.all() if run.started_at),
        timedelta(),
    )
    by_hand = activity_of(sandbox).filter(action="terminal.open").exists()
    own = ran if by_hand else min(commands or timedelta(), ran)
    return own.total_seconds() + (sandbox.disk.snapshot.setup_seconds if sandbox.disk.snapshot else 0)


def abandon_expired_snapshots() -> None:
    """Abandons the unfinished snapshots whose requests have died, which frees their names."""
    now = timezone.now()
    expired = Snapshot.objects.filter(is_ready=False, deleted_at=None, erase_at__lte=now)
    expired.update(deleted_at=now)
