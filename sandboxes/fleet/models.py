"""Each host's load over time."""

from django.db import models

from sandboxes.models import Host


class HostLoad(models.Model):
    """Five minutes of a host's reports. The sums, divided by `reports`, are the averages."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField()
    reports = models.PositiveIntegerField()
    cpu_cores = models.FloatField()
    memory_bytes = models.FloatField()
    most_runs = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "at"], name="one_load_per_time")]

    def __str__(self) -> str:
        return f"Load of {self.host}"
