"""Deletes what is stored: in the database at once, and on its host as soon as that answers."""

import logging
from datetime import timedelta

from django.utils import timezone

from billing.metering import meters
from common.errors import Refusal
from common.notifications import nudge
from sandboxes.hosts.client import calling
from sandboxes.models import GONE, Drive, Sandbox, Snapshot

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)


def mark_deleted(stored: Drive | Snapshot) -> None:
    """The caller has locked it. Its cost ends now."""
    stored.deleted_at = timezone.now()
    stored.erase_at = stored.deleted_at + RETRY_AFTER if stored.host_id else None
    stored.save(update_fields=["deleted_at", "erase_at"])
    meters.stop_metering(stored.workspace_id, stored.id)
    nudge(stored.workspace_id)


def erase(stored: Drive | Snapshot | Sandbox) -> None:
    if stored.host is None:
        return
    try:
        with calling(stored.host) as host:
            erasers = {Drive: host.delete_drive, Snapshot: host.delete_snapshot, Sandbox: host.delete_sandbox}
            erasers[type(stored)](stored.id)
    except Refusal as refusal:
        logger.warning("%s is erased later: %s", stored.id, refusal.message)
    else:
        type(stored).objects.filter(id=stored.id).update(erase_at=None)


def abandon_lapsed_snapshots() -> None:
    """Gives up those whose requests have died, which frees their names."""
    now = timezone.now()
    lapsed = Snapshot.objects.filter(is_ready=False, deleted_at=None, erase_at__lte=now)
    lapsed.update(deleted_at=now)


def erase_due() -> None:
    """That includes the disks of a revoked host that has returned."""
    now = timezone.now()
    for rows in (
        Drive.objects.all(),
        Snapshot.objects.exclude(deleted_at=None),
        Sandbox.objects.filter(state__in=GONE),
    ):
        due = rows.filter(erase_at__lte=now)
        for stored in due.exclude(host__address="").select_related("host"):
            if due.filter(id=stored.id).update(erase_at=now + RETRY_AFTER):
                erase(stored)
