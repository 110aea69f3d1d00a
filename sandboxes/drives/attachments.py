"""Tracks each drive's writer and queue, and records a run's drive usage. The caller has locked the sandbox."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from billing.metering import meters
from common.errors import ApiError
from hypervisor.protocol.messages import MountReport, MountSpec, RunReport
from sandboxes.drives.models import Attachment, Drive, Mount
from sandboxes.models import Run, Sandbox

# Traffic is charged at this interval, or as soon as it reaches this many bytes.
CHARGE_EVERY = timedelta(minutes=5)
CHARGE_BYTES = 10**9
# A drive's size is recorded when it has changed by this much, and when its writer's run ends.
RESIZE_THRESHOLD_BYTES = 2**20
# Between charges, traffic is recorded for the drive's page when it has grown by this factor.
TRAFFIC_GROWTH_FACTOR = 1.01


def lock_drives(mounts: Sequence[Mount]) -> None:
    """Locks the mounts' drives, and gives each mount its drive as read under the lock."""
    if not mounts:
        return

    drives = Drive.objects.filter(id__in=[mount.drive_id for mount in mounts]).order_by("id")
    locked = {drive.id: drive for drive in drives.select_for_update(no_key=True)}
    for mount in mounts:
        mount.drive = locked[mount.drive_id]
        if mount.drive.deleted_at:
            raise ApiError("not_found", f"The drive {mount.drive} has just been deleted.")


def users_of(drive: Drive) -> QuerySet[Attachment]:
    return drive.attachments.filter(ended_at=None).select_related("run__sandbox")


def queue_of(drive: Drive) -> QuerySet[Sandbox]:
    waiting = Sandbox.objects.filter(drive_wait__isnull=False, mounts__drive=drive, mounts__read_only=False)
    return waiting.order_by("drive_wait__since", "id")


def blocking_reason(sandbox: Sandbox, mounts: Sequence[Mount]) -> str | None:
    """Returns why the sandbox cannot have its drives yet, or None if it can.

    All queues use the same order of arrival, so two sandboxes never wait for each other.
    """
    for drive in (mount.drive for mount in mounts if not mount.read_only):
        if holder := users_of(drive).filter(read_only=False).first():
            paused = ", which is paused" if holder.run.ended_at else ""
            return f"The drive {drive} is held by {_as_known_to(sandbox, holder.run.sandbox)}{paused}."
        if (first := queue_of(drive).first()) and first.id != sandbox.id:
            return f"The drive {drive} goes to {_as_known_to(sandbox, first)} next."
    return None


def attach(run: Run, mounts: Sequence[Mount]) -> None:
    for mount in mounts:
        Attachment.objects.create(run=run, drive=mount.drive, path=mount.path, read_only=mount.read_only)
        Drive.objects.filter(id=mount.drive_id).update(host=run.host, last_used_at=run.created_at)


def release(sandbox: Sandbox) -> None:
    """Frees the drives that a sandbox has kept through a pause."""
    Attachment.objects.filter(run__sandbox=sandbox, ended_at=None).update(ended_at=timezone.now())


def mounts_of(run: Run | None) -> list[Mount]:
    """The drives that a run has, which may no longer be its sandbox's."""
    attachments = run.attachments.all() if run else ()
    return [Mount(drive_id=each.drive_id, path=each.path, read_only=each.read_only) for each in attachments]


def specs_of(run: Run) -> list[MountSpec]:
    return [
        MountSpec(
            drive_id=each.drive_id,
            path=each.path,
            size_gib=each.drive.size_gib,
            read_only=each.read_only,
            may_create=not each.drive.is_initialized,
        )
        for each in run.attachments.select_related("drive")
    ]


def is_worth_recording(run: Run, report: RunReport) -> bool:
    pairs = zip(run.attachments.select_related("drive"), report.mounts, strict=False)
    return any(_is_charge_due(*pair) or _has_resized(*pair) or _has_more_traffic(*pair) for pair in pairs)


def record_use(sandbox: Sandbox, run: Run, report: RunReport, *, keeps_drives: bool) -> None:
    """Records drive sizes and charges traffic. Counters only grow, so an old or repeated report charges nothing.

    A run that ends in a pause `keeps_drives`, since the saved memory goes only with the drives as they are.
    """
    attachments = list(run.attachments.all())
    if not attachments:
        return

    drives = (
        Drive.objects.filter(attachments__run=run).order_by("id").select_for_update(no_key=True, of=["self"])
    )
    locked, has_ended = {drive.id: drive for drive in drives}, report.state == "ended"
    for attachment, use in zip(attachments, report.mounts, strict=False):
        attachment.drive = drive = locked[attachment.drive_id]
        has_booted = report.seconds is not None and not (run.started_at or run.booted_in)
        if drive.size_before_gib and has_booted and not attachment.read_only:
            drive.size_before_gib = None
            drive.save(update_fields=["size_before_gib"])
        if use.used_bytes is not None and (
            has_ended or _has_resized(attachment, use) or not drive.is_initialized
        ):
            drive.used_bytes, drive.is_initialized = use.used_bytes, True
            drive.save(update_fields=["used_bytes", "is_initialized"])
            meters.record_size(drive.workspace_id, drive.subject, use.used_bytes, token_id=drive.token_id)
        if has_ended or _is_charge_due(attachment, use):
            _charge(sandbox, attachment, use)
        elif _has_more_traffic(attachment, use):
            _record_traffic(attachment, use)

    if has_ended and not keeps_drives:
        run.attachments.update(ended_at=timezone.now())
    if has_ended:
        Drive.objects.filter(id__in=locked).update(last_used_at=timezone.now())


def charge_reported_traffic(sandbox: Sandbox, run: Run) -> None:
    """Charges the traffic so far, as before a change of labels."""
    lock_drives(mounts_of(run))
    for attachment in run.attachments.select_related("drive"):
        use = MountReport(
            read_bytes=attachment.total_read_bytes, written_bytes=attachment.total_written_bytes
        )
        if any(_uncharged(attachment, use).values()):
            _charge(sandbox, attachment, use)


def _as_known_to(asker: Sandbox, other: Sandbox) -> str:
    is_private = other.sharing.is_restricted and other.creator_email != asker.creator_email
    return "another sandbox" if is_private else f"the sandbox {other}"


def _uncharged(attachment: Attachment, use: MountReport) -> dict[str, int]:
    return {
        name: max(getattr(use, name) - getattr(attachment, name), 0)
        for name in ("read_bytes", "written_bytes")
    }


def _is_charge_due(attachment: Attachment, use: MountReport) -> bool:
    count = sum(_uncharged(attachment, use).values())
    return count >= (1 if timezone.now() - attachment.charged_until >= CHARGE_EVERY else CHARGE_BYTES)


def _has_resized(attachment: Attachment, use: MountReport) -> bool:
    return (
        use.used_bytes is not None
        and abs(use.used_bytes - attachment.drive.used_bytes) >= RESIZE_THRESHOLD_BYTES
    )


def _has_more_traffic(attachment: Attachment, use: MountReport) -> bool:
    return (
        use.read_bytes > attachment.total_read_bytes * TRAFFIC_GROWTH_FACTOR
        or use.written_bytes > attachment.total_written_bytes * TRAFFIC_GROWTH_FACTOR
    )


def _record_traffic(attachment: Attachment, use: MountReport) -> None:
    attachment.reported_read_bytes = max(attachment.reported_read_bytes, use.read_bytes)
    attachment.reported_written_bytes = max(attachment.reported_written_bytes, use.written_bytes)
    attachment.save(update_fields=["reported_read_bytes", "reported_written_bytes"])


def _charge(sandbox: Sandbox, attachment: Attachment, use: MountReport) -> None:
    """Charges traffic to the drive, under the creator, the labels and the token of the sandbox that caused it."""
    now, uncharged = timezone.now(), _uncharged(attachment, use)
    meters.charge_traffic(
        sandbox.workspace_id,
        attachment.drive.subject._replace(creator_email=sandbox.creator_email, labels=sandbox.labels),
        # Older traffic would have been charged by now.
        since=max(attachment.charged_until, now - CHARGE_EVERY),
        token_id=attachment.run.hold.token_id,
        **uncharged,
    )
    attachment.read_bytes += uncharged["read_bytes"]
    attachment.written_bytes += uncharged["written_bytes"]
    attachment.charged_until = now
    attachment.save()
