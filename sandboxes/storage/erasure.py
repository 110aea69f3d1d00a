"""Deletes stored data: immediately in the database, and on the host as soon as the host answers."""

import logging
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from billing.metering import meters
from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.hosts.client import call_host
from sandboxes.models import Disk, Stored

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)


def mark_deleted(stored: Stored) -> None:
    """Marks a drive or a snapshot as deleted, and stops charging for it. The caller has locked the row."""
    stored.deleted_at = timezone.now()
    stored.erase_at = stored.deleted_at + RETRY_AFTER if stored.host_id else None
    stored.save(update_fields=["deleted_at", "erase_at"])
    meters.stop_metering(stored.workspace_id, stored.id)
    notify_pages(stored.workspace_id)


def erase(stored: Stored | Disk) -> None:
    if stored.host is None:
        return
    try:
        with call_host(stored.host) as host:
            erasers = {
                "drive": host.delete_drive,
                "snapshot": host.delete_snapshot,
                "disk": host.delete_sandbox,
            }
            erasers[stored.kind](stored.pk)
    except ApiError as error:
        logger.warning("%s is erased later: %s", stored.pk, error.message)
    else:
        type(stored)._default_manager.filter(pk=stored.pk).update(erase_at=None)


def erase_due(deleted: QuerySet[Any]) -> None:
    """Erases the rows of `deleted` that are due. A conditional update makes sure that only one worker gets each."""
    now = timezone.now()
    # The claim has no join, because PostgreSQL would not check a subquery again after waiting for the row.
    due = deleted.model._default_manager.filter(erase_at__lte=now)
    for stored in deleted.filter(erase_at__lte=now).exclude(host__address="").select_related("host"):
        if due.filter(pk=stored.pk).update(erase_at=now + RETRY_AFTER):
            erase(stored)
