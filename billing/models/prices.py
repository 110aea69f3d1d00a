"""Price lists."""

from typing import NamedTuple

from django.db import models
from django.db.models import Q


class Meter(models.TextChoices):
    """The usage that is metered besides running time. Storage is in GB-months, and traffic in GB of 10⁹ bytes."""

    STORAGE = "storage"
    READS = "reads", "Drive reads"
    WRITES = "writes", "Drive writes"

    @property
    def unit(self) -> str:
        return "GB-month" if self == Meter.STORAGE else "GB"


class Rate(NamedTuple):
    meter: Meter
    nanos: int
    included: int


class PriceList(models.Model):
    """The prices that apply from `starts_at` until the next list starts."""

    starts_at = models.DateTimeField(unique=True)
    nanos_per_minute = models.PositiveBigIntegerField(help_text="The base rate, at 1×.")
    minimum_seconds = models.PositiveIntegerField(default=0)
    increment_seconds = models.PositiveIntegerField(default=1)
    persistent_increment_seconds = models.PositiveIntegerField(default=3600)

    # For each meter, the price of one unit, and how many units a workspace gets free each month.
    storage_nanos = models.PositiveBigIntegerField(default=50_000_000)
    reads_nanos = models.PositiveBigIntegerField(default=1_500_000)
    writes_nanos = models.PositiveBigIntegerField(default=4_000_000)
    storage_included = models.PositiveIntegerField(default=0)
    reads_included = models.PositiveIntegerField(default=0)
    writes_included = models.PositiveIntegerField(default=0)
    # The names of the values that the operator set for this list. Other values are copied from the previous list.
    changed = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(increment_seconds__gte=1, persistent_increment_seconds__gte=1),
                name="increment_is_positive",
            )
        ]

    def __str__(self) -> str:
        return f"Prices from {self.starts_at:%Y-%m-%d}"

    def rate(self, meter: Meter) -> Rate:
        return Rate(meter, getattr(self, f"{meter.value}_nanos"), getattr(self, f"{meter.value}_included"))

    @property
    def rates(self) -> list[Rate]:
        return [self.rate(meter) for meter in Meter]


class SizePrice(models.Model):
    price_list = models.ForeignKey(PriceList, models.CASCADE, related_name="sizes")
    size = models.CharField(max_length=63)
    multiplier = models.DecimalField(max_digits=9, decimal_places=4)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["price_list", "size"], name="one_price_per_size")]

    def __str__(self) -> str:
        return self.size
