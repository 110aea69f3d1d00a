"""Finds the users and the cost of every drive in a list, in a few queries."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from billing.metering import meters
from sandboxes.drives.models import Attachment, Drive, Mount
from sandboxes.models import GONE, Sandbox


@dataclass
class Overview:
    drive: Drive
    charged: dict[str, int]
    holder: Sandbox | None = None
    waiting: list[Sandbox] = field(default_factory=list)
    readers: list[Sandbox] = field(default_factory=list)
    # The names of all sandboxes that mount the drive, running or not.
    mounted_by: list[str] = field(default_factory=list)

    @property
    def cost(self) -> int:
        return sum(self.charged.values())

    @property
    def is_attached(self) -> bool:
        return bool(self.holder or self.waiting or self.readers)


def overview_of(drives: Sequence[Drive]) -> list[Overview]:
    charged = meters.charged_for(drive.id for drive in drives)
    found = {drive.id: Overview(drive, charged[drive.id]) for drive in drives}

    for attachment in Attachment.objects.filter(drive__in=drives, ended_at=None).select_related(
        "run__sandbox"
    ):
        if attachment.read_only:
            found[attachment.drive_id].readers.append(attachment.run.sandbox)
        else:
            found[attachment.drive_id].holder = attachment.run.sandbox

    wanted = Mount.objects.filter(drive__in=drives, read_only=False, sandbox__drive_wait__isnull=False)
    for mount in wanted.select_related("sandbox__drive_wait").order_by(
        "sandbox__drive_wait__since", "sandbox_id"
    ):
        found[mount.drive_id].waiting.append(mount.sandbox)

    mounts = Mount.objects.filter(drive__in=drives).exclude(sandbox__state__in=GONE)
    for drive_id, name in mounts.values_list("drive", "sandbox__name").distinct().order_by("sandbox__name"):
        found[drive_id].mounted_by.append(name)
    return list(found.values())
