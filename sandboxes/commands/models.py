"""The table of listed commands. Terminals, connections and transfers have no row."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sandboxes.models import Run, Sandbox
from workspaces.models import User, Workspace

UNFINISHED = ("queued", "running")


class Command(models.Model):
    """A command's output stays on the host. Its environment is stored, encrypted, only while it is queued."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        EXITED = "exited"
        TIMED_OUT = "timed_out", "Timed out"
        KILLED = "killed"
        INTERRUPTED = "interrupted"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="commands", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="commands", db_index=False)
    creator = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    creator_email = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=timezone.now)
    # The token that started the command, if any.
    token_id = models.UUIDField(null=True)
    # Tells a retry from a different request with the same idempotency key. The digest is keyed with the idempotency
    # key, so nobody without that key can test a guess at the request.
    request_digest = models.CharField(max_length=64, blank=True)

    line = models.TextField(help_text="The command as one would type it, with its secrets masked.")
    is_over_ssh = models.BooleanField(default=False)
    encrypted_spec = models.TextField(blank=True, db_column="sealed_spec")
    started_at = models.DateTimeField(null=True)
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    exit_code = models.SmallIntegerField(null=True)
    ended_at = models.DateTimeField(null=True)
    # When the sweep should end the command, or retry ending it.
    end_at = models.DateTimeField(null=True)
    # A request with the command's idempotency key has succeeded, so another request's failure does not end it.
    is_confirmed = models.BooleanField(default=False)
    # While its sandbox is paused, a command takes no place in the workspace's limit or queue.
    is_paused = models.BooleanField(db_default=False, default=False)
    output_bytes = models.PositiveBigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["sandbox", "-created_at"], name="commands_by_time"),
            models.Index(fields=["workspace"], condition=Q(state__in=UNFINISHED), name="unfinished_commands"),
        ]

    def __str__(self) -> str:
        return self.line[:200]

    @property
    def script_lines(self) -> list[str]:
        return self.line.strip().split("\n")

    @property
    def first_line(self) -> str:
        """Ends with an ellipsis if more lines follow."""
        first, *rest = self.script_lines
        return f"{first} …" if rest else first

    @property
    def seconds(self) -> float:
        end = self.ended_at or timezone.now()
        return (end - (self.started_at or end)).total_seconds()

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED
