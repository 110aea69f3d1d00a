"""Monthly caps on a part of a workspace's spending. The cap on all of it is a column of the wallet."""

from django.db import models

from billing.models.ledger import Shortage, Wallet


class Budget(models.Model):
    """Changed only under the wallet's lock."""

    class Kind(models.TextChoices):
        LABEL = Shortage.LABEL.value
        PERSON = Shortage.PERSON.value
        # An admin's limit on a developer. It is separate from finance's budget, so that neither can lift the other.
        LIMIT = Shortage.LIMIT.value

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="budgets", db_index=False)
    kind = models.CharField(max_length=16, choices=Kind)
    # A label like team=web, or an email address. A limit without a key is for each developer who has none.
    key = models.CharField(max_length=254, blank=True)
    amount = models.PositiveBigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "kind", "key"], name="one_budget_per_key")]

    def __str__(self) -> str:
        return self.key
