"""What has been used, and what is derived from that."""

from django.db import models
from django.db.models import Q

from billing import clock
from billing.models.ledger import (
    Hold,
    Metered,
    Posting,
    Wallet,
)
from billing.models.prices import Meter


class Storage(Metered):
    """Something that takes up space now, and what it has taken since it was last charged."""

    id = models.UUIDField(primary_key=True)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="storage")
    subject_kind = models.CharField(max_length=16)
    bytes = models.PositiveBigIntegerField(default=0)
    charged_until = models.DateTimeField(db_index=True)
    counted_until = models.DateTimeField()
    byte_seconds = models.DecimalField(max_digits=30, decimal_places=0, default=0)

    def __str__(self) -> str:
        return f"Storage of {self.subject_name}"


class Tally(Metered):
    """A month of one meter for one subject at one price. Its cost comes from its total, so rounding never adds up.

    Its quantities are bytes, or byte-seconds for storage.
    """

    id = models.UUIDField(primary_key=True)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="tallies", db_index=False)
    subject_kind = models.CharField(max_length=16)
    month = models.DateField()
    meter = models.CharField(max_length=16, choices=Meter)
    nanos_per_unit = models.PositiveBigIntegerField()
    # How much of its quantity makes one unit.
    unit = models.PositiveBigIntegerField()
    quantity = models.DecimalField(max_digits=30, decimal_places=0, default=0)
    included = models.DecimalField(max_digits=30, decimal_places=0, default=0)
    charged = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["wallet", "month", "meter"], name="tallies_by_month")]

    def __str__(self) -> str:
        return f"{self.get_meter_display()} of {self.subject_name}"


class Usage(models.Model):
    """A stretch of one run, or of one tally, within one UTC day."""

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="usage", db_index=False)
    hold = models.ForeignKey(Hold, models.PROTECT, null=True, related_name="usage")
    tally = models.ForeignKey(Tally, models.PROTECT, null=True, related_name="usage")
    # None where the stretch cost nothing.
    posting = models.OneToOneField(Posting, models.PROTECT, null=True)
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField()
    # The day it is booked on: its own, or the day of settlement if that came after its month had closed.
    day = models.DateField()
    late = models.BooleanField(default=False)
    seconds = models.PositiveIntegerField()
    # In the unit of the tally's meter.
    quantity = models.DecimalField(max_digits=24, decimal_places=12, null=True)
    amount = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(hold=None) ^ Q(tally=None), name="usage_has_one_source")
        ]
        indexes = [
            models.Index(fields=["wallet", "day", "id"], name="usage_by_day"),
            models.Index(fields=["wallet", "-created_at"], name="usage_by_time"),
        ]

    def __str__(self) -> str:
        return f"{self.seconds} s of {self.source}"

    @property
    def source(self) -> Hold | Tally | None:
        return self.hold or self.tally


class Total(models.Model):
    """A month's usage by one sandbox, person or the like. A trigger keeps it, so that no page sums rows."""

    class Dimension(models.TextChoices):
        DAY = "day"
        LINE = "line"
        METER = "meter"
        SANDBOX = "sandbox"
        SIZE = "size"
        PERSON = "person"
        LABEL = "label"
        TOKEN = "token"

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="+", db_index=False)
    month = models.DateField()
    dimension = models.CharField(max_length=16, choices=Dimension)
    key = models.CharField(max_length=254)
    name = models.CharField(max_length=254)
    # Of running time, and of the other meters. A quantity means something only where there is one meter.
    seconds = models.PositiveBigIntegerField()
    quantity = models.DecimalField(max_digits=24, decimal_places=12)
    amount = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["wallet", "month", "dimension", "key"], name="one_total_per_key")
        ]
        indexes = [
            models.Index(fields=["wallet", "month", "dimension", "-amount", "key"], name="totals_by_amount"),
            models.Index(fields=["key"], condition=Q(dimension="token"), name="totals_of_tokens"),
        ]

    def __str__(self) -> str:
        return self.name
