"""The registries for which a workspace has a credential."""

import uuid

from django.db import models
from django.utils import timezone

from workspaces.models import Workspace


class Registry(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="registries", db_index=False)
    # As in a reference, so with any port.
    host = models.CharField(max_length=300)
    uses_plain_http = models.BooleanField(default=False)
    username = models.CharField(max_length=300, blank=True)
    encrypted_password = models.TextField(blank=True)
    creator_email = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "host"], name="one_registry_per_host")]

    def __str__(self) -> str:
        return self.host
