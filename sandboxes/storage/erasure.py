"""Deletes a drive or a snapshot: in the database at once, and on its host as soon as that answers."""

import logging
from datetime import timedelta

from django.utils import timezone

from billing import meters
from sandboxes.hosts.calls import calling
from sandboxes.models import Drive, Snapshot
from workspaces.nudges import nudge
from workspaces.refusals import Refusal

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)


def mark_deleted(stored: Drive | Snapshot) -> None:
    """The caller has locked it. Its cost ends now."""
    stored.deleted_at = timezone.now()
    stored.erase_at = stored.deleted_at + RETRY_AFTER if stored.host_id else None
    stored.save(update_fields=["deleted_at", "erase_at"])
    meters.release(stored.workspace_id, stored.id)
    nudge(stored.workspace_id)


def erase(stored: Drive | Snapshot) -> None:
    if stored.host is None:
        return
    try:
        with calling(stored.host) as host:
            (host.delete_drive if isinstance(stored, Drive) else host.delete_snapshot)(stored.id)
    except Refusal as refusal:
        logger.warning("The %s %s is erased later: %s", stored.kind, stored.id, refusal.message)
    else:
        type(stored).objects.filter(id=stored.id).update(erase_at=None)


def erase_due() -> None:
    """That includes a snapshot whose making was cut short."""
    now = timezone.now()
    for due in (Drive.objects.filter(erase_at__lte=now), Snapshot.objects.filter(erase_at__lte=now)):
        for stored in due.select_related("host"):
            if due.filter(id=stored.id).update(
                erase_at=now + RETRY_AFTER, deleted_at=stored.deleted_at or now
            ):
                erase(stored)
