"""The table of presets."""

import uuid

from django.db import models
from django.utils import timezone

from workspaces.models import Workspace


class Preset(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="presets", db_index=False)
    name = models.CharField(max_length=63)
    description = models.CharField(max_length=100, blank=True)
    # The fields of a `CreateRequest`. Drives and snapshots go by name, and cannot be deleted while a preset has them.
    options = models.JSONField(default=dict)
    # The variables and the on-start command, either of which may hold a secret.
    encrypted_options = models.TextField(blank=True)
    # The on-start command, with its secrets masked.
    on_start_line = models.TextField(blank=True)
    saved_by = models.CharField(max_length=254)
    saved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="one_preset_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def drive_names(self) -> list[str]:
        return [text.partition(":")[0] for text in self.options.get("mounts", {}).values()]
