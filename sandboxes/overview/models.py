"""How many sandboxes each workspace ran over time."""

from django.db import models

from workspaces.models import Workspace


class RunningCount(models.Model):
    """The most that ran at once during five minutes. A time without a row had none."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField()
    most = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "at"], name="one_count_per_time")]

    def __str__(self) -> str:
        return f"{self.most} at {self.at}"
