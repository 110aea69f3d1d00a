"""The closed statements, and the company that they are for."""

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


class Company(models.Model):
    """Whom a workspace's statements are addressed to."""

    wallet = models.OneToOneField(Wallet, models.PROTECT, primary_key=True, related_name="company")
    name = models.CharField(max_length=200, blank=True)
    address = models.CharField(max_length=500, blank=True)
    tax_id = models.CharField(max_length=100, blank=True)
    reference = models.CharField(max_length=100, blank=True)
    # Who gets each statement besides the owners and finance.
    emails = models.JSONField(default=list)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, wallet: Wallet) -> "Company":
        return cls.objects.filter(wallet=wallet).first() or cls(wallet=wallet)
