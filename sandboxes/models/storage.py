"""Snapshots, and the columns that drives and images share with them."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from billing.subjects import Subject
from sandboxes.models.hosts import Host, Size
from sandboxes.models.sandboxes import Sandbox
from workspaces.models import ApiToken, Workspace


class Stored(models.Model):
    """A drive, a snapshot or an image. The row stays after deletion, since history refers to it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="%(class)ss")
    name = models.CharField(max_length=63)
    creator_email = models.CharField(max_length=254)
    token = models.ForeignKey(ApiToken, models.SET_NULL, null=True, related_name="+")
    labels = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    # A drive has no host until its first sandbox is placed.
    host = models.ForeignKey(Host, models.PROTECT, null=True, related_name="%(class)ss")
    used_bytes = models.PositiveBigIntegerField(default=0)
    last_used_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)
    # When the sweep should erase the data from the host, unless a request has done so first.
    erase_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "name"], condition=Q(deleted_at=None), name="one_%(class)s_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def subject(self) -> Subject:
        return Subject(self.id, self.name, self.creator_email, self.labels, self.kind)


class Snapshot(Stored):
    # False while the host is still saving the snapshot.
    is_ready = models.BooleanField(default=False)
    # A hash of the creator and their Idempotency-Key.
    idempotency_digest = models.CharField(max_length=64, blank=True, db_default="")
    source = models.ForeignKey(Sandbox, models.PROTECT, related_name="+")
    size = models.ForeignKey(Size, models.PROTECT, related_name="+")
    disk_gib = models.PositiveIntegerField()
    # How long the source sandbox took to set up, and how long the latest start from this snapshot took.
    setup_seconds = models.FloatField()
    start_seconds = models.FloatField(null=True)
    # The part of `used_bytes` that is saved memory, if the snapshot has that.
    memory_bytes = models.PositiveBigIntegerField(db_default=0, default=0)
    # The line and the creator of each command that is running in that memory, by the command's id.
    commands = models.JSONField(db_default={}, default=dict)
