"""The terminals that are being shown to colleagues."""

import uuid

from django.db import models
from django.utils import timezone

from sandboxes.models import Sandbox
from workspaces.models import User


class TerminalShare(models.Model):
    """It gives one colleague one terminal, and nothing else of the sandbox. It ends with the terminal."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="terminal_shares")
    run_id = models.UUIDField()
    terminal_id = models.UUIDField()
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    colleague = models.ForeignKey(User, models.CASCADE, related_name="+")
    may_type = models.BooleanField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["created_at"]
        constraints = [
            models.UniqueConstraint(fields=["terminal_id", "colleague"], name="one_share_per_colleague")
        ]

    def __str__(self) -> str:
        return f"Terminal of {self.owner} for {self.colleague}"
