"""Finds the users and the cost of every drive in a list, in a few queries."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from billing.metering import meters
from sandboxes.access import visible_sandboxes
from sandboxes.drives.models import Attachment, Drive, Mount
from sandboxes.models import GONE, Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


@dataclass
class Overview:
    drive: Drive
    charged: dict[str, int]
    is_held: bool = False
    # These leave out the sandboxes that a developer may not see.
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
        return bool(self.is_held or self.waiting or self.readers)


def overview_of(actor: Actor, drives: Sequence[Drive]) -> list[Overview]:
    charged = meters.charged_for(drive.id for drive in drives)
    found = {drive.id: Overview(drive, charged[drive.id]) for drive in drives}
    seen = (
        None
        if actor.can(Ability.REACH_OTHERS)
        else set(visible_sandboxes(actor).exclude(state__in=GONE).values_list("id", flat=True))
    )
    mounts = Mount.objects.filter(drive__in=drives, **{} if seen is None else {"sandbox__in": seen})

    for attachment in Attachment.objects.filter(drive__in=drives, ended_at=None).select_related(
        "run__sandbox"
    ):
        found[attachment.drive_id].is_held |= not attachment.read_only
        if seen is not None and attachment.run.sandbox_id not in seen:
            continue
        if attachment.read_only:
            found[attachment.drive_id].readers.append(attachment.run.sandbox)
        else:
            found[attachment.drive_id].holder = attachment.run.sandbox

    wanted = mounts.filter(read_only=False, sandbox__drive_wait__isnull=False)
    for mount in wanted.select_related("sandbox__drive_wait").order_by(
        "sandbox__drive_wait__since", "sandbox_id"
    ):
        found[mount.drive_id].waiting.append(mount.sandbox)

    mounts = mounts.exclude(sandbox__state__in=GONE)
    for drive_id, name in mounts.values_list("drive", "sandbox__name").distinct().order_by("sandbox__name"):
        found[drive_id].mounted_by.append(name)
    return list(found.values())
