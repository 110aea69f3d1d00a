"""Creates, grows and deletes drives."""

from django.conf import settings
from django.db import transaction

from common.errors import ApiError
from common.names import clean_name
from common.notifications import notify_pages
from common.quantities import parse_gib
from sandboxes.access import may_control
from sandboxes.drives import attachments
from sandboxes.drives.access import visible_drives
from sandboxes.drives.models import Drive
from sandboxes.hosts.placement import find_region
from sandboxes.models import Sandbox
from sandboxes.storage import erasure
from sandboxes.storage.access import refuse_if_in_preset, require_change
from sandboxes.storage.quotas import check_limits_for
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

DEFAULT_GIB = 20


def parse_size(size_gib: str | int) -> int:
    return parse_gib(size_gib, least=1, most=settings.MAX_DRIVE_GIB, field="size")


@transaction.atomic
def get_or_create_drive(
    *, actor: Actor, name: str, size_gib: str | int | None = None, region: str | None = None
) -> tuple[Drive, bool]:
    """Returns the drive, and whether it is new. An omitted size or region matches any existing drive."""
    actor.require(Ability.MANAGE_SANDBOXES)
    name, region = clean_name(name), (region or "").strip().lower() or None
    size = None if size_gib is None else parse_size(size_gib)

    drive, is_new = visible_drives(actor).filter(name=name).first(), False
    if drive is None:
        details = {
            "region": find_region(region),
            "size_gib": size or min(DEFAULT_GIB, settings.MAX_DRIVE_GIB),
        }
        check_limits_for(actor, "drive", actor.workspace.drives.filter(deleted_at=None).count(), {})
        drive, is_new = Drive.objects.get_or_create(
            workspace=actor.workspace,
            name=name,
            deleted_at=None,
            defaults={"creator_email": actor.user.email, "token": actor.token, **details},
        )

    if not may_control(actor, drive):
        raise ApiError(
            "conflict", f"Someone else has a drive named {drive}. Choose another name.", field="name"
        )
    if size not in (None, drive.size_gib) or region not in (None, drive.region):
        message = (
            f"The drive {drive} exists, with {drive.size_gib:,} GiB in the region {drive.region}. "
            "Choose another name."
        )
        raise ApiError("conflict", message, field="name")
    if is_new:
        audit(actor, "drive.create", drive, size_gib=drive.size_gib, region=drive.region)
        notify_pages(drive.workspace_id)
    return drive, is_new


@transaction.atomic
def grow_drive(*, actor: Actor, drive: Drive, size_gib: str | int) -> Drive:
    """The drive has its new size from the next start of a sandbox that writes to it."""
    require_change(actor, drive)
    size, drive = parse_size(size_gib), Drive.objects.select_for_update(no_key=True).get(id=drive.id)
    if size < (least := drive.size_before_gib or drive.size_gib):
        raise ApiError("invalid", f"A drive can only grow, and {drive} has {least:,} GiB.", field="size")
    if size != drive.size_gib:
        drive.size_gib, drive.size_before_gib = size, least
        drive.save(update_fields=["size_gib", "size_before_gib"])
        audit(actor, "drive.grow", drive, size_gib=size)
        notify_pages(drive.workspace_id)
    return drive


def delete_drive(*, actor: Actor, drive: Drive) -> Drive:
    """Deletes a drive. Stopped sandboxes that mount the drive will start without it."""
    require_change(actor, drive)
    with transaction.atomic():
        drive = Drive.objects.select_for_update(no_key=True).get(id=drive.id)
        refuse_if_in_preset(drive)
        users = [
            *(attachment.run.sandbox for attachment in attachments.users_of(drive)),
            *Sandbox.objects.filter(drive_wait__isnull=False, mounts__drive=drive).distinct(),
        ]
        if users:
            names = ", ".join(sandbox.name for sandbox in users[:5])
            raise ApiError(
                "drive_in_use", f"The drive {drive} is attached to {names}. Stop or delete that first."
            )

        if not drive.deleted_at:
            for mount in drive.mounts.select_related("sandbox"):
                audit(actor, "sandbox.lose_drive", mount.sandbox, drive=drive.name, path=mount.path)
            drive.mounts.all().delete()
            audit(actor, "drive.delete", drive)
            erasure.mark_deleted(drive)
    erasure.erase(drive)
    return drive
