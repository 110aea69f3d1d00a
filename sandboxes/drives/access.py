"""Access checks for drives. Pages and the API find a drive only through these functions."""

from django.db.models import QuerySet

from sandboxes.drives.models import Drive
from sandboxes.storage.access import find_stored, in_reach
from workspaces.auth.actors import Actor


def visible_drives(actor: Actor, *, is_granted: bool = False) -> QuerySet[Drive]:
    drives = actor.workspace.drives.filter(deleted_at=None).select_related("host")
    return in_reach(actor, drives, is_granted=is_granted)


def find_drive(actor: Actor, reference: str, *, is_granted: bool = False) -> Drive:
    return find_stored(
        visible_drives(actor, is_granted=is_granted), actor.workspace.drives.all(), actor, reference
    )
