"""Which hosts have been sent an image, and the cache of build steps."""

from django.db import models
from django.utils import timezone

from sandboxes.models import Host
from workspaces.models import Workspace


class HostImage(models.Model):
    """The row is written before the image is sent, so nothing that a host holds is forgotten."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="+", db_index=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    # The host's id for the image, and the digests of its layers.
    key = models.CharField(max_length=71)
    digests = models.JSONField()
    # When a build's steps last began from it. Such an image is kept for a while, for the next build.
    built_on_at = models.DateTimeField(null=True)
    # Nothing needs the image, but the host has not removed it yet.
    is_unneeded = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "host"], name="one_image_per_host")]

    def __str__(self) -> str:
        return self.key


class CachedStep(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="cached_steps", db_index=False)
    # A hash of the step, of the files that it reads, and of the layers before it.
    key = models.CharField(max_length=64)
    trust_scope = models.CharField(max_length=64, blank=True)
    # All the layers that there are after the step.
    layers = models.JSONField()
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "key", "trust_scope"], name="one_cached_step")
        ]

    def __str__(self) -> str:
        return self.key
