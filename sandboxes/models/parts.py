"""The parts of a sandbox that have tables of their own. Each has the sandbox's id as its key."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models.hosts import Host
from sandboxes.models.images import Image, ImageJob
from sandboxes.models.sandboxes import Run, Sandbox
from sandboxes.models.storage import Snapshot
from workspaces.models import User

MIN_DISK_GIB, DEFAULT_DISK_GIB, MAX_DISK_GIB = 5, 20, 64


class _WithHost(models.Manager["Disk"]):
    def get_queryset(self) -> models.QuerySet["Disk"]:
        return super().get_queryset().select_related("host")


class Disk(models.Model):
    """A sandbox's file system, which is a file on one host."""

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="disk")
    host = models.ForeignKey(Host, models.PROTECT, related_name="+")
    size_gib = models.PositiveIntegerField()
    # Set while the disk waits for the start that makes it grow.
    size_before_gib = models.PositiveIntegerField(null=True)
    # The snapshot that the disk was copied from.
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, null=True, related_name="disks")
    # Null for the default image, and while the sandbox waits for `image_job`.
    image = models.ForeignKey(Image, models.PROTECT, null=True, related_name="disks")
    # The job that makes the image or, with `is_for_build`, the job that this sandbox works for.
    image_job = models.ForeignKey(ImageJob, models.PROTECT, null=True, related_name="disks")
    is_for_build = models.BooleanField(db_default=False, default=False)
    # Where commands run, and where relative paths begin.
    workdir = models.TextField(db_default="/workspace", default="/workspace")
    # The space that the disk took when the sandbox last stopped.
    used_bytes = models.PositiveBigIntegerField(default=0)
    # When to retry erasing the disk. Set if the sandbox was deleted while its host could not be called.
    erase_at = models.DateTimeField(null=True)

    objects = _WithHost()

    class Meta:
        # This lets `sandbox.host` take one query.
        base_manager_name = "objects"
        indexes = [
            models.Index(fields=["erase_at"], condition=Q(erase_at__isnull=False), name="disks_to_erase")
        ]

    def __str__(self) -> str:
        return f"Disk of {self.sandbox}"

    @property
    def least_gib(self) -> int:
        """Growth can be taken back until a start has carried it out."""
        return self.size_before_gib or self.size_gib

    @property
    def awaits_image(self) -> bool:
        return self.image_job_id is not None and self.image_id is None and not self.is_for_build

    @property
    def kind(self) -> str:
        return "disk"


class Sharing(models.Model):
    """Who may use a sandbox, and how it gets started for them."""

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="sharing")
    # A restricted sandbox is open only to owners, admins and these members.
    is_restricted = models.BooleanField(default=False)
    members = models.ManyToManyField(User, related_name="+")
    start_on_connect = models.BooleanField(default=False)
    # The address of the member who has asked for a start.
    start_asked_by = models.CharField(max_length=254, blank=True)

    def __str__(self) -> str:
        return f"Sharing of {self.sandbox}"


class Checkout(models.Model):
    """The git repository in a sandbox's /workspace. Only a sandbox created with a repository has this row."""

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="checkout")
    repo_url = models.CharField(max_length=500)
    # The only branch that the sandbox can push to.
    branch = models.CharField(max_length=200)
    # Where `branch` starts, if it is new.
    base_branch = models.CharField(max_length=200, blank=True)
    may_push = models.BooleanField()
    needs_clone = models.BooleanField(default=True)
    # The registered repositories that the sandbox may fetch, because they are submodules of this one.
    submodules = models.JSONField(default=list)

    class Meta:
        indexes = [models.Index(fields=["sandbox"], condition=Q(needs_clone=True), name="checkouts_to_clone")]

    def __str__(self) -> str:
        return f"{self.repo_url} at {self.branch}"


class Setup(models.Model):
    """What runs after a sandbox's start. Only a sandbox that has had something to run has this row."""

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="setup")
    encrypted_on_start = models.TextField(blank=True)
    # The same command, with its secrets masked.
    on_start_line = models.TextField(blank=True)
    # Whether the creator's git identity and dotfiles have yet to be installed.
    needs_profile = models.BooleanField(default=False)
    dotfiles_url = models.CharField(max_length=500, blank=True)
    # Whether a dev container's commands for its creation have yet to succeed.
    needs_create = models.BooleanField(db_default=False, default=False)
    done_in_run = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Setup of {self.sandbox}"


class Pause(models.Model):
    """A sandbox's saved memory, from the request to pause until the sandbox runs again, or is stopped or deleted."""

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="pause")
    # The run that is being paused, or whose memory this is.
    run = models.ForeignKey(Run, models.PROTECT, related_name="+", db_index=False)
    # Set for a pause of an idle sandbox, which its host declines if the sandbox is in use again.
    idle_seconds = models.PositiveIntegerField(default=0)
    memory_bytes = models.PositiveBigIntegerField(default=0)
    # The host's memory that the sandbox holds, or may hold, by being frozen in place.
    frozen_mib = models.PositiveIntegerField(default=0)
    frozen_because = models.CharField(max_length=500, blank=True)
    # A sandbox that its host paused in order to shut down is resumed by the sweep, which tries this many more times.
    resumes_left = models.PositiveSmallIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["sandbox"], condition=Q(frozen_mib__gt=0), name="frozen_sandboxes"),
            models.Index(fields=["sandbox"], condition=Q(resumes_left__gt=0), name="sandboxes_to_resume"),
        ]

    def __str__(self) -> str:
        return f"Pause of {self.sandbox}"


class DriveWait(models.Model):
    """A sandbox's place in the queue for its drives, or its wait for an image.

    A queued sandbox is `starting`, with no run, credit or capacity.
    """

    sandbox = models.OneToOneField(Sandbox, models.CASCADE, primary_key=True, related_name="drive_wait")
    since = models.DateTimeField(default=timezone.now)
    until = models.DateTimeField()
    # The token that asked for the start, whose spend cap the run will count against.
    token_id = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Wait of {self.sandbox}"
