"""The tables of previews."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models import Sandbox
from sandboxes.previews.addresses import Address
from workspaces.models import ApiToken, User


class Preview(models.Model):
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="previews", db_index=False)
    port = models.PositiveIntegerField()
    # By default, the server is told that it was reached as `localhost`.
    keeps_host = models.BooleanField(default=False)

    class Meta:
        ordering = ["port"]
        constraints = [models.UniqueConstraint(fields=["sandbox", "port"], name="one_preview_per_port")]

    def __str__(self) -> str:
        return f"Port {self.port} of {self.sandbox}"

    @property
    def address(self) -> Address:
        return Address(self.sandbox_id, self.port)


class PreviewGrant(models.Model):
    """Opens a preview to whoever has a link, or to everyone. It holds only while its creator could make it again."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    preview = models.ForeignKey(Preview, models.CASCADE, related_name="grants")
    # The hash of a share link's secret. Empty for the grant that makes the preview public.
    digest = models.CharField(max_length=64, blank=True)
    creator = models.ForeignKey(User, models.CASCADE, related_name="+")
    token = models.ForeignKey(ApiToken, models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["created_at"]
        constraints = [
            models.UniqueConstraint(fields=["preview"], condition=Q(digest=""), name="one_public_grant")
        ]

    def __str__(self) -> str:
        return f"{'Link' if self.digest else 'Public access'} to {self.preview}"

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()
