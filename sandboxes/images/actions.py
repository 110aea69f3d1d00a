"""Deletes images, and empties the build cache."""

from django.db import transaction

from sandboxes.images.access import require_control_of
from sandboxes.images.collection import collect_soon, mark_deleted
from sandboxes.images.models import CachedStep
from sandboxes.models import Image
from sandboxes.storage.access import refuse_if_in_preset
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


@transaction.atomic
def delete_image(*, actor: Actor, image: Image) -> Image:
    """Frees the name at once. The files, and their charge, stay for as long as a sandbox or a snapshot needs them."""
    require_control_of(actor, image)
    image = Image.objects.select_for_update(no_key=True).get(id=image.id)
    refuse_if_in_preset(image)
    if not image.deleted_at:
        audit(actor, "image.delete", image)
        mark_deleted(image)
        collect_soon(image.workspace_id)
    return image


@transaction.atomic
def empty_build_cache(*, actor: Actor) -> int:
    """Returns the number of steps that were in it."""
    actor.require(Ability.MANAGE_WORKSPACE)
    count, _ = CachedStep.objects.filter(workspace=actor.workspace).delete()
    audit(actor, "image.empty_cache", actor.workspace, count=count)
    collect_soon(actor.workspace.id)
    return count
