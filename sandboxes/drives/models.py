"""The tables of drives, of the sandboxes that mount them, and of the runs that use them."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models import Run, Sandbox, Stored


class Drive(Stored):
    region = models.CharField(max_length=63)
    size_gib = models.PositiveIntegerField()
    # Set while the drive waits for the start that makes it grow. Until then, the growth can be taken back.
    size_before_gib = models.PositiveIntegerField(null=True)
    # True once a sandbox has run with this drive mounted for writing.
    is_initialized = models.BooleanField(default=False)


class Mount(models.Model):
    """A drive that a sandbox gets at each start."""

    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="mounts")
    drive = models.ForeignKey(Drive, models.PROTECT, related_name="mounts")
    path = models.CharField(max_length=255)
    read_only = models.BooleanField()

    class Meta:
        ordering = ["path"]

    def __str__(self) -> str:
        return f"{self.path}={self.source}"

    @property
    def source(self) -> str:
        return f"{self.drive}{':snapshot' if self.read_only else ''}"


class Attachment(models.Model):
    """One run's use of a drive. A writer's attachment locks the drive until the run's end, and through a pause."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="attachments")
    drive = models.ForeignKey(Drive, models.PROTECT, related_name="attachments")
    path = models.CharField(max_length=255)
    read_only = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)

    # The traffic that has been charged so far, and up to what time.
    read_bytes = models.PositiveBigIntegerField(default=0)
    written_bytes = models.PositiveBigIntegerField(default=0)
    charged_until = models.DateTimeField(default=timezone.now)
    # What the host last reported, which is ahead of the charges while the run lasts.
    reported_read_bytes = models.PositiveBigIntegerField(default=0, db_default=0)
    reported_written_bytes = models.PositiveBigIntegerField(default=0, db_default=0)

    class Meta:
        # The host receives a run's attachments in this order, and reports on them in the same order.
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["drive"], condition=Q(read_only=False, ended_at=None), name="one_writer_per_drive"
            )
        ]

    def __str__(self) -> str:
        return f"{self.drive} in run {self.run_id}"

    @property
    def total_read_bytes(self) -> int:
        return max(self.read_bytes, self.reported_read_bytes)

    @property
    def total_written_bytes(self) -> int:
        return max(self.written_bytes, self.reported_written_bytes)
