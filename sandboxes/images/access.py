"""Access checks for images and their jobs. Whoever may create a sandbox may use any of the workspace's images."""

import hashlib

from django.db.models import Q, QuerySet

from common.errors import ApiError
from common.names import as_id, is_name, not_found_error
from sandboxes.access import may_control
from sandboxes.models import Image, ImageJob
from sandboxes.storage.access import in_reach, require_change
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def kept_images(actor: Actor) -> QuerySet[Image]:
    """This includes the deleted images that are kept, and charged for, because a disk needs them."""
    actor.require(Ability.SEE_STORAGE)
    return actor.workspace.images.filter(Q(deleted_at=None) | Q(erase_at__isnull=False))


def usable_images(actor: Actor) -> QuerySet[Image]:
    return kept_images(actor).filter(deleted_at=None)


def find_image(actor: Actor, reference: str, among: QuerySet[Image] | None = None) -> Image:
    """Finds an image by name, id or digest."""
    text = reference.strip().lower()
    images = usable_images(actor) if among is None else among
    if is_name(text) and (image := images.filter(Q(name=text, deleted_at=None) | Q(id=as_id(text))).first()):
        return image
    if is_digest(text) and (image := images.filter(digest=text).order_by("created_at").first()):
        return image
    raise not_found_error(actor.workspace, "image", reference)


def is_digest(text: str) -> bool:
    return len(text) == 71 and text.startswith("sha256:") and text[7:].isalnum() and text.isascii()


def require_control_of(actor: Actor, image: Image) -> None:
    require_change(actor, image)
    if not may_control(actor, image):
        message = (
            f"Only an owner, an admin or its creator, {image.creator_email}, can replace or delete {image}."
        )
        raise ApiError("forbidden", message)


def visible_jobs(actor: Actor) -> QuerySet[ImageJob]:
    jobs = in_reach(actor, actor.workspace.image_jobs.all())
    return jobs.filter(token_id=actor.token_id) if actor.agent_token else jobs


def find_job(actor: Actor, reference: str) -> ImageJob:
    if job := visible_jobs(actor).select_related("image").filter(Q(id=as_id(reference))).first():
        return job
    raise not_found_error(actor.workspace, "image job", reference, listed_by="images jobs")


def trust_scope(actor: Actor) -> str:
    """Whoever can enter a build's sandbox can change its result.

    So what a developer or an agent has built is reused only for them, unless someone asks for it by name. The
    scope of owners and admins is empty, and everyone reuses their results.
    """
    if actor.can(Ability.REACH_OTHERS) and not actor.agent_token:
        return ""
    return hashlib.sha256(ascii((actor.user.pk, actor.agent_token and actor.token_id)).encode()).hexdigest()
