"""The closed statements."""

from django.db import models

from billing import clock
from billing.models.ledger import (
    Wallet,
)


class Statement(models.Model):
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="statements", db_index=False)
    month = models.DateField()
    created_at = models.DateTimeField(default=clock.now)
    opening = models.BigIntegerField()
    closing = models.BigIntegerField()
    document = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "month"], name="one_statement_per_month")]

    def __str__(self) -> str:
        return f"{self.month:%B %Y}"
