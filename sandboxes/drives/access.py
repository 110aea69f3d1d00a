"""Access checks for drives. Pages and the API find a drive only through these functions."""

from django.db.models import QuerySet

from sandboxes.drives.models import Drive
from sandboxes.storage.access import find_stored
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def visible_drives(actor: Actor) -> QuerySet[Drive]:
    actor.require(Ability.SEE_STORAGE)
    return actor.workspace.drives.filter(deleted_at=None).select_related("host")


def find_drive(actor: Actor, reference: str) -> Drive:
    return find_stored(visible_drives(actor), actor.workspace.drives.all(), actor, reference)
