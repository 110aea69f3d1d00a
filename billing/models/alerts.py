"""The alerts that have been raised."""

from django.db import models

from billing import clock
from billing.models.ledger import (
    Wallet,
)


class Alert(models.Model):
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="alerts", db_index=False)
    key = models.CharField(max_length=100)
    message = models.CharField(max_length=500)
    created_at = models.DateTimeField(default=clock.now)
    emailed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "key"], name="one_alert_per_key")]

    def __str__(self) -> str:
        return self.message
