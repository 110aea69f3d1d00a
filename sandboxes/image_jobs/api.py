"""The routes for images, and for the jobs that make them."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.db import connection, transaction
from ninja import Query, Router
from pydantic import BaseModel, Field

from common.amounts import DecimalText
from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.image_jobs import actions
from sandboxes.image_jobs.usage import usage_of
from sandboxes.images import job_logs, uploads
from sandboxes.images.access import find_image, find_job, kept_images, visible_jobs
from sandboxes.images.actions import delete_image, empty_build_cache
from sandboxes.images.job_requests import BuildRequest
from sandboxes.models import Image, ImageJob, ImageJobState, ImageSource
from sandboxes.storage.schemas import stored_fields
from workspaces.auth.actors import Actor
from workspaces.web.api import BYTES_BODY, ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import happens_once

router = Router(tags=["Images"])

_POLL_SECONDS = 0.05
_LABELS: dict[str, str] = Field({}, description="For cost allocation, of the image and of its build.")


class ImageSchema(BaseModel):
    id: UUID
    name: str
    digest: str
    source: ImageSource
    origin: str | None = Field(description="The reference that was pulled, or the repository that was built.")
    used_bytes: int = Field(description="The size of its files, which is what is charged.")
    user: str
    workdir: str
    env: list[str] = Field(description="The names of its variables.")
    labels: dict[str, str]
    sandboxes: int = Field(description="How many sandboxes need it.")
    snapshots: int
    deleted: bool = Field(
        description="A deleted or replaced image is listed, and charged for, while one needs it."
    )
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    cost: DecimalText | None = Field(description="Its storage so far. Null for a caller who may not see it.")

    @classmethod
    def of(cls, actor: Actor, images: Sequence[Image]) -> list["ImageSchema"]:
        return [
            cls(
                **stored_fields(image, cost or 0) | ({"cost": None} if cost is None else {}),
                **{name: getattr(image, name) for name in ("digest", "source", "user", "workdir", "labels")},
                origin=image.origin or None,
                env=sorted(image.variables),
                sandboxes=sandboxes,
                snapshots=snapshots,
                deleted=image.deleted_at is not None,
            )
            for image, sandboxes, snapshots, cost in usage_of(actor, images)
        ]


class ImageList(BaseModel):
    images: list[ImageSchema]
    next_cursor: str | None


class ImageJobSchema(BaseModel):
    id: UUID
    name: str
    source: ImageSource
    origin: str | None
    state: ImageJobState
    reason: str = Field(description="What the job is doing, or why it failed.")
    refusal: str | None = Field(description="The error code of a job that failed.")
    image_id: UUID | None
    creator: str
    created_at: datetime
    ended_at: datetime | None
    seconds: float

    @classmethod
    def of(cls, job: ImageJob) -> "ImageJobSchema":
        own = {"origin": job.origin or None, "refusal": job.error_code or None, "creator": job.creator_email}
        return cls(**{name: getattr(job, name) for name in cls.model_fields.keys() - own.keys()}, **own)


class ImageJobList(BaseModel):
    jobs: list[ImageJobSchema]
    next_cursor: str | None


class ImageJobLog(BaseModel):
    job: ImageJobSchema
    text: str
    next_offset: int
    has_more: bool = Field(description="False once the job has ended, and this is the last of its log.")


class ImagePull(Body):
    reference: str = Field(description="Like `python:3.13`, or `ghcr.io/acme/api@sha256:…`.")
    name: str | None = Field(None, description="The default comes from the reference, like `python-3-13`.")
    labels: dict[str, str] = _LABELS


class ImageImport(Body):
    name: str
    upload: UUID = Field(
        description="An archive from `docker save`, or an OCI archive. It may be compressed."
    )
    labels: dict[str, str] = _LABELS


class ImageBuild(Body):
    name: str
    upload: UUID | None = Field(None, description="The context, as a tar archive.")
    repo: str | None = Field(None, description="A repository to take the context from.")
    branch: str | None = None
    dockerfile: str | None = Field(
        None, description="The Dockerfile's text. The context is then taken as it is."
    )
    file: str | None = Field(None, description="The path of the Dockerfile, or of the dev container's file.")
    context: str | None = Field(None, description="The context's folder in the upload or the repository.")
    devcontainer: bool = False
    target: str | None = Field(None, description="The stage to build. The default is the last.")
    build_args: dict[str, str] = Field({}, description="Stored encrypted, and only until the build ends.")
    cache: bool = Field(True, description="If false, every step runs again.")
    size: str | None = Field(
        None, description="This and the next four are for the sandboxes that run the steps."
    )
    network: str | None = None
    allow: list[str] = []
    region: str | None = None
    isolation: str | None = None
    labels: dict[str, str] = _LABELS


@router.get("/images", response=ImageList, summary="List images, newest first")
def list_images(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> ImageList:
    page = page_of(kept_images(request.auth).defer("layers"), cursor, limit)
    return ImageList(images=ImageSchema.of(request.auth, page.rows), next_cursor=page.next_cursor)


@router.get("/images/{image}", response=ImageSchema, summary="Show an image, by name, id or digest")
def show_image(request: ApiRequest, image: str) -> ImageSchema:
    return ImageSchema.of(request.auth, [find_image(request.auth, image, kept_images(request.auth))])[0]


@router.delete("/images/{image}", response=ImageSchema, summary="Delete an image")
def remove_image(request: ApiRequest, image: str) -> ImageSchema:
    """Its name is free at once. Its files are kept, and charged for, while a sandbox or a snapshot needs them."""
    found = find_image(request.auth, image, kept_images(request.auth))
    return ImageSchema.of(request.auth, [delete_image(actor=request.auth, image=found)])[0]


@router.delete("/build-cache", summary="Empty the cache of build steps")
def remove_build_cache(request: ApiRequest) -> dict[str, Any]:
    empty_build_cache(actor=request.auth)
    return {}


@router.put("/image-uploads/{upload}", summary="Send a chunk of an archive", openapi_extra=BYTES_BODY)
def write_image_chunk(
    request: ApiRequest, upload: UUID, offset: Annotated[int, Query(ge=0, lt=2**53)] = 0
) -> dict[str, Any]:
    """The body is the chunk's bytes, and `upload` is a UUID that you choose. Send the chunks in order."""
    return {"size": uploads.write_chunk(actor=request.auth, upload=upload, offset=offset, data=request.body)}


@router.delete("/image-uploads/{upload}", summary="Give up the upload of an archive")
def discard_image_upload(request: ApiRequest, upload: UUID) -> dict[str, Any]:
    uploads.discard_upload(actor=request.auth, upload=upload)
    return {}


def begins_job(view: Any) -> Any:
    return transaction.atomic(happens_once(view, status=202))


@router.post("/image-pulls", response={202: ImageJobSchema}, summary="Begin to pull an image")
@begins_job
def pull_image(request: ApiRequest, payload: ImagePull, key: IdempotencyKey = "") -> ImageJobSchema:
    """Like an import and a build, this answers at once with a job. Its image replaces any that has its name."""
    return ImageJobSchema.of(actions.pull_image(actor=request.auth, **dict(payload)))


@router.post("/image-imports", response={202: ImageJobSchema}, summary="Begin to import an uploaded image")
@begins_job
def import_image(request: ApiRequest, payload: ImageImport, key: IdempotencyKey = "") -> ImageJobSchema:
    return ImageJobSchema.of(actions.import_image(actor=request.auth, **dict(payload)))


@router.post("/image-builds", response={202: ImageJobSchema}, summary="Begin to build an image")
@begins_job
def build_image(request: ApiRequest, payload: ImageBuild, key: IdempotencyKey = "") -> ImageJobSchema:
    wanted = BuildRequest(**payload.model_dump(exclude={"name", "labels"}))
    job = actions.build_image(actor=request.auth, name=payload.name, request=wanted, labels=payload.labels)
    return ImageJobSchema.of(job)


@router.get("/image-jobs", response=ImageJobList, summary="List pulls, imports and builds, newest first")
def list_image_jobs(
    request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> ImageJobList:
    page = page_of(visible_jobs(request.auth).defer("pinned", "builder_layers"), cursor, limit)
    return ImageJobList(jobs=list(map(ImageJobSchema.of, page.rows)), next_cursor=page.next_cursor)


@router.get("/image-jobs/{job}", response=ImageJobSchema, summary="Show a pull, an import or a build")
def show_image_job(request: ApiRequest, job: str) -> ImageJobSchema:
    return ImageJobSchema.of(find_job(request.auth, job))


@router.get("/image-jobs/{job}/log", response=ImageJobLog, summary="Read a job's log, and wait for more")
def read_image_job_log(
    request: ApiRequest,
    job: str,
    offset: Annotated[int, Query(gt=-(2**53), lt=2**53, description="Negative to count from the end.")] = 0,
    wait: Annotated[float, Query(ge=0, le=10, description="Seconds to wait for output, or for the end.")] = 0,
) -> ImageJobLog:
    found, deadline = find_job(request.auth, job), time.monotonic() + wait
    # The job is read first, so the log of one that has ended is whole.
    while (
        not (excerpt := job_logs.read(found.id, offset)).text
        and not found.ended_at
        and time.monotonic() < deadline
    ):
        connection.close()
        time.sleep(_POLL_SECONDS)
        found.refresh_from_db(fields=["state", "reason", "error_code", "image", "started_at", "ended_at"])
    has_more = excerpt.has_more or not found.ended_at
    return ImageJobLog(
        job=ImageJobSchema.of(found), text=excerpt.text, next_offset=excerpt.end, has_more=has_more
    )


@router.post(
    "/image-jobs/{job}/cancel", response=ImageJobSchema, summary="Cancel a pull, an import or a build"
)
def cancel_image_job(request: ApiRequest, job: str) -> ImageJobSchema:
    return ImageJobSchema.of(actions.cancel_job(actor=request.auth, job=find_job(request.auth, job)))
