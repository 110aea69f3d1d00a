"""A workspace's own images, and the jobs that pull, import and build them."""

import uuid
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from hypervisor.protocol.messages import ImageSpec
from sandboxes.models.storage import Stored
from workspaces.models import User, Workspace


class ImageSource(models.TextChoices):
    PULL = "pull", "Pull"
    IMPORT = "import", "Import"
    BUILD = "build", "Build"
    DEVCONTAINER = "devcontainer", "Dev container"


class ImageJobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Image(Stored):
    """An image's content never changes. Using its name again makes a new row, and deletes this one.

    A deleted image has `erase_at` for as long as a disk needs it, and is charged for until then.
    """

    digest = models.CharField(max_length=71)
    source = models.CharField(max_length=16, choices=ImageSource)
    # The full reference of a pulled image, or the repository of a built one.
    origin = models.CharField(max_length=1000, blank=True)
    # Equal for requests that this image can answer without a new job.
    request_key = models.CharField(max_length=64, blank=True)
    # Who could have changed its files as they were built. See `trust_scope`.
    trust_scope = models.CharField(max_length=64, blank=True)
    layers = models.JSONField()
    # The `config` of the image's OCI configuration.
    config = models.JSONField()
    # Set for a dev container: its scripts, ports and notes.
    devcontainer = models.JSONField(null=True)

    @property
    def spec(self) -> ImageSpec:
        return ImageSpec(workspace_id=self.workspace_id, layers=self.layers)

    @property
    def variables(self) -> dict[str, str]:
        return dict(each.partition("=")[::2] for each in self.config.get("Env", ()))

    @property
    def user(self) -> str:
        return str(self.config.get("User") or "root")

    @property
    def workdir(self) -> str:
        return str(self.config.get("WorkingDir") or "/workspace")

    @property
    def short_digest(self) -> str:
        return self.digest[7:19]


class ImageJob(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="image_jobs", db_index=False)
    creator = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    creator_email = models.CharField(max_length=254)
    token_id = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    # These are the image's to be.
    name = models.CharField(max_length=63)
    source = models.CharField(max_length=16, choices=ImageSource)
    origin = models.CharField(max_length=1000, blank=True)
    request_key = models.CharField(max_length=64, blank=True)
    labels = models.JSONField(default=dict)
    # Build arguments may be secret, so the request is kept only until the job ends.
    encrypted_request = models.TextField(blank=True)

    state = models.CharField(max_length=16, choices=ImageJobState, default=ImageJobState.QUEUED)
    # What the job is doing, or why it failed.
    reason = models.CharField(max_length=2000, blank=True)
    error_code = models.CharField(max_length=32, blank=True)
    image = models.ForeignKey(Image, models.PROTECT, null=True, related_name="jobs")
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    # A worker has claimed the job until this time. `attempts` counts the claims.
    busy_until = models.DateTimeField(default=timezone.now)
    attempts = models.PositiveSmallIntegerField(default=0)
    # The digests of the blobs that the job uses, which are not deleted while it runs.
    pinned = models.JSONField(default=list)
    # The layers of the image that its present sandbox boots from, and then those of each source.
    builder_layers = models.JSONField(default=list)
    # The layers before the last step that read the context, which is where the next build will most likely begin.
    rebuild_layers = models.JSONField(default=list)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "-created_at"], name="image_jobs_by_time"),
            models.Index(fields=["created_at"], condition=Q(ended_at=None), name="unfinished_image_jobs"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def seconds(self) -> float:
        end = self.ended_at or timezone.now()
        return (end - (self.started_at or end)).total_seconds()

    @property
    def builder_images(self) -> list[ImageSpec]:
        layers: list[Any] = self.builder_layers
        return [ImageSpec(workspace_id=self.workspace_id, layers=each) for each in layers]
