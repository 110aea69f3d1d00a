"""Card payments."""

import uuid

from django.db import models

from billing import clock
from billing.models.ledger import (
    Wallet,
)


class Payment(models.Model):
    """One Stripe Checkout session. `intent_id` is set once the payment is made and credited."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="payments")
    amount = models.PositiveBigIntegerField()
    # What the customer paid, tax included, in Stripe's units. Null until Stripe reports the total.
    total_units = models.PositiveBigIntegerField(null=True)
    author = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=clock.now)
    session_id = models.CharField(max_length=255, blank=True)
    intent_id = models.CharField(max_length=255, blank=True, db_index=True)

    def __str__(self) -> str:
        return f"Payment {self.id}"
