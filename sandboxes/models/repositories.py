"""Registered repositories, and the tasks that work on them."""

import uuid

from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.utils import timezone

from sandboxes.models.sandboxes import Sandbox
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
    uses_app = models.BooleanField()
    sealed_credential = models.TextField()
    creator_email = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("workspace", Lower("url"), name="one_repository_per_url")]

    def __str__(self) -> str:
        return self.url.partition("//")[2][-200:]


class Comment(models.Model):
    """Sandglass's own comment on a pull request. A mark in the text would not do, since anyone can copy it."""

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


class Task(models.Model):
    """Its name, repository, branch, creator and cost are those of its sandbox."""

    class State(models.TextChoices):
        STARTING = "starting"
        RUNNING = "running"
        SAVING = "saving"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sandbox = models.OneToOneField(Sandbox, models.PROTECT, related_name="task")
    created_at = models.DateTimeField(default=timezone.now)
    title = models.CharField(max_length=200)
    line = models.TextField()
    prompt = models.TextField(blank=True)
    wants_pull_request = models.BooleanField()
    time_limit_seconds = models.PositiveIntegerField()
    spend_limit = models.PositiveBigIntegerField(null=True)

    state = models.CharField(max_length=16, choices=State, default=State.STARTING)
    reason = models.CharField(max_length=2000, blank=True)
    # While a worker has it.
    busy_until = models.DateTimeField(default=timezone.now)
    cancelled_by = models.CharField(max_length=254, blank=True)
    command_id = models.UUIDField(null=True)
    exit_code = models.SmallIntegerField(null=True)
    ended_at = models.DateTimeField(null=True)

    commit = models.CharField(max_length=64, blank=True)
    is_pushed = models.BooleanField(default=False)
    pull_request_url = models.CharField(max_length=1000, blank=True)
    log = models.FileField(blank=True)
    patch = models.FileField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["busy_until"], condition=Q(ended_at=None), name="unfinished_tasks")]

    def __str__(self) -> str:
        return self.sandbox.name
