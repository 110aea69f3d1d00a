"""Wallets, holds and the double-entry ledger."""

from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.db.models import Q

from billing import clock
from billing.tariff import Tariff
from workspaces.models import Workspace


class LedgerCurrency(models.Model):
    """The currency of every amount. There is one row, which never changes."""

    id = models.PositiveSmallIntegerField(primary_key=True)
    code = models.TextField()

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="one_ledger_currency")]

    def __str__(self) -> str:
        return self.code


class Wallet(models.Model):
    """A workspace's money. Every change to that money is made under a lock on this row."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, primary_key=True)
    allowance_minutes = models.PositiveIntegerField()
    # The next time at which an allowance is granted, a grant expires or a month closes.
    due_at = models.DateTimeField(db_index=True)
    # The oldest month whose statement is not closed. Nothing is booked in an earlier month.
    open_month = models.DateField()
    monthly_budget = models.PositiveBigIntegerField(null=True)
    # The wallet of a closed workspace gets no allowance, and pays for nothing new.
    is_closed = models.BooleanField(default=False, db_default=False)
    # The oldest month whose statement has not been emailed.
    month_to_email = models.DateField()

    def __str__(self) -> str:
        return f"Wallet of {self.workspace}"


class Grant(models.Model):
    class Kind(models.TextChoices):
        ALLOWANCE = "allowance"
        PREPAID = "prepaid"

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="grants")
    kind = models.CharField(max_length=16, choices=Kind)
    amount = models.PositiveBigIntegerField()
    description = models.CharField(max_length=500)
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"{self.kind} grant {self.pk}"


class Shortage(models.TextChoices):
    CREDIT = "credit", "the workspace's credit"
    BUDGET = "budget", "the workspace's monthly budget"
    LABEL = "label", "the monthly budget for"
    PERSON = "person", "the monthly budget for"
    LIMIT = "limit", "the monthly spend limit for"
    TOKEN = "token", "the spend cap of the token that started it"


class Metered(models.Model):
    """Says what and whom a cost belongs to. The values are copies, so history outlives the subject and its creator."""

    subject_id = models.UUIDField(db_index=True)
    subject_name = models.CharField(max_length=63)
    creator_email = models.CharField(max_length=254)
    labels = models.JSONField(default=dict)
    token_id = models.UUIDField(null=True)

    class Meta:
        abstract = True


def elapsed_seconds(now: datetime, started_at: datetime | None, billed: int, covered: int) -> int:
    """Estimates how long a hold's run has lasted. It uses the portal's clock, so the host may report less."""
    return min(max(int((now - (started_at or now)).total_seconds()), billed), covered)


class Hold(Metered):
    """Credit reserved for one run, with the run's fixed price and its usage so far."""

    id = models.UUIDField(primary_key=True)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="holds")
    created_at = models.DateTimeField(default=clock.now)

    size = models.CharField(max_length=63)
    multiplier = models.DecimalField(max_digits=9, decimal_places=4)
    nanos_per_hour = models.PositiveBigIntegerField()
    minimum_seconds = models.PositiveIntegerField()
    increment_seconds = models.PositiveIntegerField()

    started_at = models.DateTimeField(null=True)
    # The total length of run that the charged and the held credit pay for.
    covered_seconds = models.PositiveIntegerField(default=0)
    # The limit that kept the last renewal from reserving the full amount. Empty if there was none.
    short = models.CharField(max_length=16, choices=Shortage, blank=True)
    # The label or the person whose budget that was.
    short_key = models.CharField(max_length=254, blank=True, db_default="", default="")
    # The names and labels that the run had during seconds that are not charged yet, as [until second, name, labels].
    former_subjects = models.JSONField(default=list, db_default=[])
    # How many times a budget or a spend cap has shrunk this hold. The count keeps its postings' keys unique.
    shrinks = models.PositiveIntegerField(default=0, db_default=0)
    billed_seconds = models.PositiveIntegerField(default=0)
    charged = models.PositiveBigIntegerField(default=0)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["wallet"], condition=Q(closed_at=None), name="open_holds")]

    def __str__(self) -> str:
        return f"Hold for {self.subject_name}"

    @property
    def shortage(self) -> str:
        return f"{self.get_short_display()} {self.short_key}".strip()

    def subject_at(self, second: int) -> dict[str, Any]:
        """Returns the name and the labels under which this second of the run is charged."""
        former = ((name, labels) for until, name, labels in self.former_subjects if second < until)
        name, labels = next(former, (self.subject_name, self.labels))
        return {"subject_name": name, "labels": labels}

    @property
    def paid_until(self) -> datetime:
        return (self.started_at or clock.now()) + timedelta(seconds=self.covered_seconds)

    @property
    def elapsed_seconds(self) -> int:
        return elapsed_seconds(clock.now(), self.started_at, self.billed_seconds, self.covered_seconds)

    @property
    def tariff(self) -> Tariff:
        return Tariff(self.nanos_per_hour, self.minimum_seconds, self.increment_seconds)


class Account(models.Model):
    """Money moves from `issued` to a grant's `credit`, on to `held` for a run, and ends as `spent`."""

    class Kind(models.TextChoices):
        ISSUED = "issued"
        CREDIT = "credit"
        HELD = "held"
        SPENT = "spent"
        EXPIRED = "expired"
        RETURNED = "returned"
        ARREARS = "arrears"

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="accounts")
    kind = models.CharField(max_length=16, choices=Kind)
    grant = models.ForeignKey(Grant, models.PROTECT, null=True, related_name="accounts")
    hold = models.ForeignKey(Hold, models.PROTECT, null=True, related_name="accounts")
    balance = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(balance__gte=0) | Q(kind__in=["issued", "arrears"]), name="no_overdraft"
            ),
            models.UniqueConstraint(
                fields=["wallet", "kind", "grant", "hold"],
                nulls_distinct=False,
                name="one_account_per_purpose",
            ),
        ]
        indexes = [
            models.Index(fields=["wallet", "kind"], condition=Q(balance__gt=0), name="accounts_in_funds")
        ]

    def __str__(self) -> str:
        return f"{self.kind} account {self.pk}"


# The kinds of account that add up to a workspace's balance.
OWNED = (Account.Kind.CREDIT, Account.Kind.HELD, Account.Kind.ARREARS)
# The kinds of posting that get their own lines on a statement. Charges are summed as usage, and the remaining kinds
# do not change the balance.
ON_STATEMENTS = ("grant", "expiry", "refund", "adjustment")


class Posting(models.Model):
    """One transaction in the ledger. Its unique key keeps a retry from posting it twice."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        HOLD = "hold"
        CHARGE = "charge"
        RELEASE = "release"
        EXPIRY = "expiry"
        REFUND = "refund"
        ADJUSTMENT = "adjustment"
        REPAYMENT = "repayment"

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="postings", db_index=False)
    key = models.CharField(max_length=255)
    kind = models.CharField(max_length=16, choices=Kind)
    amount = models.PositiveBigIntegerField(help_text="How much it moves in all.")
    description = models.CharField(max_length=500)
    author = models.CharField(max_length=254, blank=True)
    month = models.DateField(help_text="The statement that it is on.")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["wallet", "key"], name="one_posting_per_key")]
        indexes = [
            models.Index(fields=["wallet", "-created_at"], name="postings_by_time"),
            models.Index(
                fields=["-created_at"], condition=Q(key__startswith="operator:"), name="postings_of_operators"
            ),
            models.Index(
                fields=["wallet", "month"], condition=Q(kind__in=ON_STATEMENTS), name="postings_on_statements"
            ),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def change(self) -> int:
        """The amount that this posting added to the workspace's credit. Negative if it removed credit."""
        return sum(entry.amount for entry in self.entries.all() if entry.account.kind in OWNED)


class Entry(models.Model):
    posting = models.ForeignKey(Posting, models.PROTECT, related_name="entries")
    account = models.ForeignKey(Account, models.PROTECT, related_name="entries")
    amount = models.BigIntegerField()

    class Meta:
        constraints = [models.CheckConstraint(condition=~Q(amount=0), name="entry_moves_something")]

    def __str__(self) -> str:
        return f"{self.amount:+} to {self.account}"
