"""Queues the jobs that pull, import and build images. `sandboxes/image_jobs` carries them out."""

import hashlib
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import UUID

from django.db import transaction

from common.encryption import encrypt
from common.errors import ApiError
from common.labels import clean_labels
from common.names import clean_name
from common.notifications import notify_pages
from common.outbound import REGISTRIES
from common.rate_limits import limit_rate
from sandboxes.background import queue_for_worker
from sandboxes.images.access import require_control_of, usable_images
from sandboxes.models import ImageJob, ImageSource
from sandboxes.registries.access import endpoint_for
from sandboxes.registries.references import Reference
from sandboxes.storage.quotas import check_limits_for
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_JOB_SECONDS = 2 * 3600
MAX_UNFINISHED = 50
MAX_IN_AN_HOUR = 600
# The fields that a `BuildRequest` shares with a sandbox's options.
SANDBOX_OPTIONS = ("size", "network", "allow", "region", "isolation")


@dataclass(frozen=True)
class BuildRequest:
    """What to build, and in what kind of sandbox. The files come from an upload or a repository, or there are none."""

    upload: UUID | str | None = None
    repo: str | None = None
    branch: str | None = None
    # The Dockerfile's text. Without it, `file` is its path below `context`.
    dockerfile: str | None = None
    file: str | None = None
    context: str | None = None
    # With this, `file` is the path of a devcontainer.json, and has its usual default.
    devcontainer: bool = False
    target: str | None = None
    build_args: dict[str, str] = field(default_factory=dict)
    cache: bool = True
    size: str | None = None
    network: str | None = None
    allow: list[str] = field(default_factory=list)
    region: str | None = None
    isolation: str | None = None


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def queue_pull(actor: Actor, reference: Reference, *, name: str | None, labels: dict[str, str]) -> ImageJob:
    REGISTRIES.clean_url(f"https://{reference.host}")
    endpoint_for(actor.workspace, reference.host)
    job = ImageJob(source=ImageSource.PULL, origin=str(reference), request_key=key_of(str(reference)))
    return queue_job(actor, job, name or _name_for(actor, reference), labels, {"is_named": bool(name)})


def queue_build(
    actor: Actor, request: BuildRequest, *, name: str, labels: dict[str, str], request_key: str = ""
) -> ImageJob:
    source = ImageSource.DEVCONTAINER if request.devcontainer else ImageSource.BUILD
    job = ImageJob(source=source, origin=request.repo or "", request_key=request_key)
    upload = request.upload and str(request.upload)
    return queue_job(actor, job, name, labels, asdict(request) | {"upload": upload})


@transaction.atomic
def queue_job(
    actor: Actor, job: ImageJob, name: str, labels: dict[str, str], request: dict[str, Any]
) -> ImageJob:
    actor.require(Ability.MANAGE_SANDBOXES)
    job.name, job.labels, images = clean_name(name), clean_labels(labels), usable_images(actor)
    if (replaced := images.filter(name=job.name).first()) and request.get("is_named", True):
        require_control_of(actor, replaced)
    if actor.workspace.image_jobs.filter(ended_at=None).count() >= MAX_UNFINISHED:
        raise ApiError(
            "rate_limited", f"{MAX_UNFINISHED} images are being made in this workspace. Wait for some."
        )
    limit_rate(
        f"image-jobs:{actor.workspace.id}", "pulls, imports and builds", most=MAX_IN_AN_HOUR, seconds=3600
    )
    check_limits_for(actor, "image", images.count() - bool(replaced), job.labels)

    job.workspace, job.token_id = actor.workspace, actor.token_id
    job.creator, job.creator_email = actor.user, actor.user.email
    job.encrypted_request = encrypt(request)
    job.reason = "It is waiting its turn."
    job.save(force_insert=True)
    audit(actor, "image.request", job, source=job.source, origin=job.origin)
    run_job_soon(job.id)
    notify_pages(job.workspace_id)
    return job


def run_job_soon(job_id: UUID) -> None:
    queue_for_worker("run_image_job", job_id, 2)


def _name_for(actor: Actor, reference: Reference) -> str:
    """A name that nobody chose replaces only an image that came from the same reference."""
    name = reference.default_name
    is_taken = usable_images(actor).filter(name=name).exclude(origin=str(reference)).exists()
    return f"{name}-{key_of(str(reference))[:8]}" if is_taken else name
