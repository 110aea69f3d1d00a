"""Usage records, and the totals that are derived from them."""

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
    """An item that takes up storage now, with the byte-seconds that it has used since its last charge."""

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
    """The running total of one meter for one subject, month and price.

    The cost is computed from the total, so rounding errors never accumulate. Quantities are bytes, or byte-seconds
    for storage.
    """

    id = models.UUIDField(primary_key=True)
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="tallies", db_index=False)
    subject_kind = models.CharField(max_length=16)
    month = models.DateField()
    meter = models.CharField(max_length=16, choices=Meter)
    nanos_per_unit = models.PositiveBigIntegerField()
    # How many bytes or byte-seconds make one priced unit.
    unit = models.PositiveBigIntegerField()
    quantity = models.DecimalField(max_digits=30, decimal_places=0, default=0)
    included = models.DecimalField(max_digits=30, decimal_places=0, default=0)
    charged = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["wallet", "month", "meter"], name="tallies_by_month")]

    def __str__(self) -> str:
        return f"{self.get_meter_display()} of {self.subject_name}"


class Usage(models.Model):
    """A period of usage within one UTC day. It belongs either to a run's hold or to a `Tally`."""

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="usage", db_index=False)
    hold = models.ForeignKey(Hold, models.PROTECT, null=True, related_name="usage")
    tally = models.ForeignKey(Tally, models.PROTECT, null=True, related_name="usage")
    # What the subject was called, and how it was labelled, during this period.
    subject_name = models.CharField(max_length=63)
    labels = models.JSONField(default=dict)
    # None if the period cost nothing.
    posting = models.OneToOneField(Posting, models.PROTECT, null=True)
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField()
    # The day on which the usage is booked: the day it happened, or the day it was charged if its month had closed.
    day = models.DateField()
    late = models.BooleanField(default=False)
    seconds = models.PositiveIntegerField()
    # In GB-months or GB, depending on the meter. None for running time.
    quantity = models.DecimalField(max_digits=24, decimal_places=12, null=True)
    amount = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(hold=None) ^ Q(tally=None), name="usage_has_one_source")
        ]
        indexes = [
            models.Index(fields=["wallet", "day", "id"], name="usage_by_day"),
            models.Index(fields=["wallet", "-started_at"], name="usage_by_start"),
        ]

    def __str__(self) -> str:
        return f"{self.seconds} s of {self.source}"

    @property
    def source(self) -> Hold | Tally | None:
        return self.hold or self.tally


class Total(models.Model):
    """A month's usage by one sandbox, person or other dimension. A trigger updates it, so pages need not sum rows."""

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
    # `seconds` is running time, and `quantity` is for the other meters. A quantity is meaningful only in a total that
    # covers a single meter.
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


class DayTotal(models.Model):
    """A day's usage by one size, person or label. A trigger updates it, so a chart need not sum rows."""

    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="+", db_index=False)
    day = models.DateField()
    # "size", "person", or like "label:team", whose keys are that label's values. The keys of "label" are the names.
    dimension = models.CharField(max_length=70)
    key = models.CharField(max_length=254)
    amount = models.PositiveBigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["wallet", "dimension", "day", "key"], name="one_total_per_day")
        ]

    def __str__(self) -> str:
        return f"{self.key} on {self.day}"
