"""Frees what nothing needs any more: deleted images, old steps in the cache, their blobs, and the hosts' copies."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from billing.metering import meters
from common.errors import ApiError
from common.notifications import notify_pages
from sandboxes.background import queue_for_worker
from sandboxes.hosts.client import call_host
from sandboxes.images.blobs import blobs_locked, delete_blobs_except
from sandboxes.images.models import CachedStep, HostImage
from sandboxes.models import GONE, Disk, Image, ImageJob, ImageSource, Snapshot
from workspaces.audit.log import audit

logger = logging.getLogger(__name__)

CACHE_KEPT = timedelta(days=7)
BUILD_BASE_KEPT = timedelta(days=1)
DEVCONTAINER_KEPT = timedelta(days=14)


def collect_soon(workspace_id: UUID) -> None:
    queue_for_worker("collect_images", workspace_id, 600)


def collect(workspace_id: UUID) -> None:
    _delete_unused_devcontainers(workspace_id)
    for image in erasable().filter(workspace=workspace_id):
        erase_if_unneeded(image)
    with blobs_locked(workspace_id):
        images = list(
            Image.objects.filter(Q(deleted_at=None) | Q(erase_at__isnull=False), workspace=workspace_id)
        )
        jobs = ImageJob.objects.filter(workspace=workspace_id, ended_at=None)
        pinned = {digest for digests in jobs.values_list("pinned", flat=True) for digest in digests}
        needed = _trim_cache(workspace_id, _digests_in(image.layers for image in images)) | pinned
        delete_blobs_except(workspace_id, needed)
    _remove_from_hosts(workspace_id, {image.spec.id for image in images}, needed, pinned)


def unneeded(images: QuerySet[Image]) -> QuerySet[Image]:
    disks = Disk.objects.filter(
        Q(image=OuterRef("pk")) | Q(image_job__image=OuterRef("pk"), is_for_build=False)
    )
    snapshots = Snapshot.objects.filter(source__disk__image=OuterRef("pk"), deleted_at=None)
    return images.filter(~Exists(disks.exclude(sandbox__state__in=GONE)), ~Exists(snapshots))


def erasable() -> QuerySet[Image]:
    return unneeded(Image.objects.filter(erase_at__isnull=False))


def workspaces_to_collect() -> set[UUID]:
    return {
        *erasable().values_list("workspace", flat=True),
        *_removable_copies().values_list("workspace", flat=True),
    }


def mark_deleted(image: Image) -> None:
    """Frees the image's name. The caller has locked the row."""
    image.deleted_at = image.erase_at = timezone.now()
    image.save(update_fields=["deleted_at", "erase_at"])
    erase_if_unneeded(image)


@transaction.atomic
def erase_if_unneeded(image: Image) -> None:
    """Ends the charge. A new disk locks its image or its snapshot, so the check after the lock sees it."""
    Image.objects.select_for_update(no_key=True).get(id=image.id)
    if erasable().filter(id=image.id).update(erase_at=None):
        image.erase_at = None
        meters.stop_metering(image.workspace_id, image.id)
    notify_pages(image.workspace_id)


def _delete_unused_devcontainers(workspace_id: UUID) -> None:
    """Nobody named these, each branch has its own, and the next create builds one again."""
    images = Image.objects.filter(workspace=workspace_id, source=ImageSource.DEVCONTAINER, deleted_at=None)
    with transaction.atomic():
        old = unneeded(images.filter(last_used_at__lt=timezone.now() - DEVCONTAINER_KEPT))
        for image in old.exclude(request_key="").select_for_update(no_key=True, skip_locked=True):
            if not image.workspace.presets.filter(options__image=image.name).exists():
                audit(image.workspace, "image.delete", image, reason="No sandbox had used it for 14 days.")
                mark_deleted(image)


def _trim_cache(workspace_id: UUID, needed: set[str]) -> set[str]:
    """Keeps the latest steps that fit the limit, which counts only layers that no image has. Returns all kept blobs."""
    steps = CachedStep.objects.filter(workspace=workspace_id)
    steps.filter(used_at__lt=timezone.now() - CACHE_KEPT).delete()
    room, dropped = settings.BUILD_CACHE_GIB * 2**30, []
    for step in steps.order_by("-used_at").iterator():
        new = {layer["digest"]: layer["size"] for layer in step.layers if layer["digest"] not in needed}
        if sum(new.values()) > room:
            dropped.append(step.id)
        else:
            room, needed = room - sum(new.values()), needed | new.keys()
    steps.filter(id__in=dropped).delete()
    return needed


def _remove_from_hosts(workspace_id: UUID, keys: set[str], needed: set[str], pinned: set[str]) -> None:
    copies = HostImage.objects.filter(workspace=workspace_id)
    for copy in copies:
        is_recent = copy.built_on_at and copy.built_on_at > timezone.now() - BUILD_BASE_KEPT
        is_base = copy.digests and set(copy.digests) <= (needed if is_recent else pinned)
        if (is_unneeded := not (copy.key in keys or is_base)) != copy.is_unneeded:
            copies.filter(id=copy.id).update(is_unneeded=is_unneeded)

    for copy in _removable_copies().filter(workspace=workspace_id).select_related("host"):
        try:
            with call_host(copy.host) as host:
                host.delete_image(copy.key)
        except ApiError as error:
            logger.info("The image %s is removed from %s later: %s", copy.key, copy.host, error.message)
        else:
            copy.delete()


def _removable_copies() -> QuerySet[HostImage]:
    return HostImage.objects.filter(is_unneeded=True, host__trouble="").exclude(host__address="")


def _digests_in(layer_lists: Iterable[list[dict[str, Any]]]) -> set[str]:
    return {layer["digest"] for layers in layer_lists for layer in layers}
