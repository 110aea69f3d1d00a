"""Registered repositories."""

import uuid

from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from workspaces.models import Workspace


class Repository(models.Model):
    class Forge(models.TextChoices):
        GITHUB = "github", "GitHub"
        GITEA = "gitea"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="repositories", db_index=False)
    url = models.CharField(max_length=500)
    forge = models.CharField(max_length=16, choices=Forge, help_text="Whose API it has for pull requests.")
    is_writable = models.BooleanField()
    may_change_workflows = models.BooleanField(default=False)
    uses_app = models.BooleanField()
    encrypted_credential = models.TextField(db_column="sealed_credential")
    creator_email = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("workspace", Lower("url"), name="one_repository_per_url")]

    def __str__(self) -> str:
        return self.url.partition("//")[2][-200:]


class Comment(models.Model):
    """Sandglass's own comment on a pull request. A marker in the text would not work, since anyone can copy it."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="comments", db_index=False)
    pull_request = models.PositiveIntegerField()
    remote_id = models.PositiveBigIntegerField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["repository", "pull_request"], name="one_comment_per_pull_request"
            )
        ]

    def __str__(self) -> str:
        return f"{self.repository}#{self.pull_request}"
