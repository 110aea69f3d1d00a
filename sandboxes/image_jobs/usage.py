"""How much each image is used, and what it has cost."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count

from billing.metering import meters
from sandboxes.models import GONE, Disk, Image, Snapshot
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


class Usage(NamedTuple):
    image: Image
    sandboxes: int
    snapshots: int
    # None for a developer, unless the image is their own.
    cost: int | None


def usage_of(actor: Actor, images: Sequence[Image]) -> list[Usage]:
    disks = Disk.objects.filter(image__in=images).exclude(sandbox__state__in=GONE)
    saved = Snapshot.objects.filter(source__disk__image__in=images, deleted_at=None)
    sandboxes = dict(disks.values_list("image").annotate(Count("pk")))
    snapshots = dict(saved.values_list("source__disk__image").annotate(Count("pk")))
    charged = meters.charged_for(image.id for image in images)

    def cost_of(image: Image) -> int | None:
        is_shown = actor.can(Ability.REACH_OTHERS) or image.creator_email == actor.user.email
        return charged[image.id]["storage"] if is_shown else None

    return [
        Usage(each, sandboxes.get(each.id, 0), snapshots.get(each.id, 0), cost_of(each)) for each in images
    ]
