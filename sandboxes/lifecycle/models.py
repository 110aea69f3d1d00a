"""The starts that failed or were refused, for the Overview page."""

from django.db import models

from sandboxes.models import Sandbox
from workspaces.models import Workspace


class FailedStart(models.Model):
    """An hour's failures of one kind for one person, so that a script that keeps trying adds no rows."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    hour = models.DateTimeField()
    # The error's code.
    code = models.CharField(max_length=32)
    person = models.CharField(max_length=254)
    count = models.PositiveIntegerField()
    # These are of the latest. A create that was refused left no sandbox.
    latest_at = models.DateTimeField()
    message = models.CharField(max_length=1000)
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "hour", "code", "person"], name="one_failure_per_hour"
            )
        ]

    def __str__(self) -> str:
        return self.message
