"""The limits on developers. Their spend limits are in billing, with the budgets."""

from django.db import models

from sandboxes.models import Size
from workspaces.models import Workspace


class DeveloperLimits(models.Model):
    """A null in a developer's own row means the workspace's default, and a null there means no limit."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    # Empty for the workspace's default.
    email = models.CharField(max_length=254, blank=True)
    max_running = models.PositiveIntegerField(null=True)
    largest_size = models.ForeignKey(Size, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "email"], name="one_limit_per_developer")]

    def __str__(self) -> str:
        return self.email
