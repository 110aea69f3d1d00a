"""The table of tasks. A task is a command that runs unattended on a repository, and pushes a branch."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models import Sandbox


class Task(models.Model):
    """A task's name, repository, branch, creator and cost are those of its sandbox."""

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
    # The command line that the task runs, which the API calls `command`.
    line = models.TextField()
    prompt = models.TextField(blank=True)
    # Secrets are masked in the title, line and prompt. This holds the unmasked line and prompt until the task ends.
    encrypted_invocation = models.TextField(blank=True, default="", db_column="sealed_invocation")
    wants_pull_request = models.BooleanField()
    time_limit_seconds = models.PositiveIntegerField()
    spend_limit = models.PositiveBigIntegerField(null=True)

    state = models.CharField(max_length=16, choices=State, default=State.STARTING)
    reason = models.CharField(max_length=2000, blank=True)
    # A worker has claimed the task until this time.
    busy_until = models.DateTimeField(default=timezone.now)
    cancelled_by = models.CharField(max_length=254, blank=True)
    command_id = models.UUIDField(null=True)
    exit_code = models.SmallIntegerField(null=True)
    ended_at = models.DateTimeField(null=True)

    commit = models.CharField(max_length=64, blank=True)
    is_pushed = models.BooleanField(default=False)
    # A description of the work in the sandbox that the commit lacks.
    unsaved_work = models.TextField(blank=True, default="")
    pull_request_attempts = models.PositiveSmallIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)
    pull_request_url = models.CharField(max_length=1000, blank=True)
    log = models.FileField(blank=True)
    patch = models.FileField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["busy_until"], condition=Q(ended_at=None), name="unfinished_tasks")]

    def __str__(self) -> str:
        return self.sandbox.name

    @property
    def explanation(self) -> str:
        """The task's reason, or what the task is waiting for."""
        if self.retry_at and not self.ended_at:
            return "Its changes are pushed. The git host could not open the pull request, which will be tried again."
        return self.reason
