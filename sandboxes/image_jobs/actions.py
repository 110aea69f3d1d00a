"""Asks for an image to be pulled, imported or built, and cancels such a job."""

import re
from dataclasses import replace
from uuid import UUID

from django.db import transaction

from common.errors import ApiError, quoted
from common.names import clean_name
from sandboxes.builds.dockerfile import parse_dockerfile
from sandboxes.commands.variables import check_strings
from sandboxes.create.actions import build_sandbox
from sandboxes.developers.limits import refuse_if_held_to_presets
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.hosts.placement import find_size, list_size_availability
from sandboxes.image_jobs.endings import end_job
from sandboxes.images import uploads
from sandboxes.images.job_requests import BuildRequest, queue_build, queue_job, queue_pull
from sandboxes.models import ImageJob, ImageJobState, ImageSource
from sandboxes.options import CreateRequest
from sandboxes.registries.references import parse_reference
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def pull_image(*, actor: Actor, reference: str, name: str | None = None, labels: dict[str, str]) -> ImageJob:
    require_allowed(actor)
    return queue_pull(actor, parse_reference(reference), name=name, labels=labels)


@transaction.atomic
def import_image(*, actor: Actor, upload: UUID, name: str, labels: dict[str, str]) -> ImageJob:
    require_allowed(actor)
    job = queue_job(actor, ImageJob(source=ImageSource.IMPORT), name, labels, {})
    uploads.hand_over(actor, upload, job.id)
    return job


@transaction.atomic
def build_image(*, actor: Actor, name: str, request: BuildRequest, labels: dict[str, str]) -> ImageJob:
    """Whatever can be checked without the files is refused here, and not by the job."""
    require_allowed(actor)
    job = queue_build(actor, _clean(actor, request), name=clean_name(name), labels=labels)
    if request.upload:
        uploads.hand_over(actor, request.upload, job.id)
    return job


@transaction.atomic
def cancel_job(*, actor: Actor, job: ImageJob) -> ImageJob:
    """The steps that have finished stay in the cache."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if end_job(job.id, ImageJobState.CANCELLED, f"Cancelled by {actor.user}."):
        audit(actor, "image.cancel", job)
    job.refresh_from_db()
    return job


def require_allowed(actor: Actor) -> None:
    actor.require(Ability.MANAGE_SANDBOXES)
    refuse_if_held_to_presets(actor, "make images")


def _clean(actor: Actor, request: BuildRequest) -> BuildRequest:
    if request.upload and request.repo:
        raise ApiError(
            "invalid", "A build's files come from an upload or from a repository, and not from both."
        )
    if not request.repo and (request.devcontainer or request.branch):
        raise ApiError(
            "invalid", "A branch or a dev container needs a repository. Give its address.", field="repo"
        )
    if not (request.upload or request.repo or request.dockerfile):
        raise ApiError("invalid", "Give a Dockerfile, or a repository that has one.", field="dockerfile")
    if request.dockerfile and (request.devcontainer or request.file):
        raise ApiError(
            "invalid", "Give a Dockerfile's text or a file's path, and not both.", field="dockerfile"
        )
    for text in filter(None, (request.file, request.context, request.target)):
        if len(text) > 1000 or not text.isprintable():
            raise ApiError(
                "invalid", f"{quoted(text)} is not a path or a name of up to 1,000 plain characters."
            )
    if request.dockerfile:
        _check_dockerfile(request.dockerfile)
    try:
        check_strings([], request.build_args)
    except ApiError as error:
        raise ApiError(error.code, error.cause, field="build_args") from None

    build_sandbox(actor, CreateRequest(network=request.network, allow=request.allow))
    return replace(
        request,
        size=request.size and find_size(request.size, list_size_availability()).size.name,
        repo=request.repo and clean_repository(request.repo),
        branch=request.branch and clean_branch(request.branch),
    )


def _check_dockerfile(text: str) -> None:
    try:
        if re.search(r"[\ud800-\udfff]", text):
            raise ApiError("invalid", "The Dockerfile is not UTF-8 text. Save it as UTF-8.")
        parse_dockerfile(text)
    except ApiError as error:
        raise ApiError("invalid", error.cause, field="dockerfile") from None
