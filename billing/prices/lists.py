"""Reads price lists. Each list has a start time, so a price change never alters past charges."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from billing import clock
from billing.models import Meter, PriceList, SizePrice
from billing.money import to_nanos, to_text
from billing.tariff import Tariff

# Billing knows sizes only by name. The package that keeps them answers with the names of those that are retired.
retired_sizes_asked = Signal()

DEFAULT_RATE_PER_MINUTE = "0.0036"


class Term(NamedTuple):
    title: str
    least: int
    most: int
    show: Callable[[int], str] = str


TERMS = {
    "nanos_per_minute": Term("rate", 0, to_nanos("50"), to_text),
    "minimum_seconds": Term("minimum", 0, 86400),
    "increment_seconds": Term("increment", 1, 86400),
    "persistent_increment_seconds": Term("persistent increment", 1, 86400),
    **{f"{meter}_nanos": Term(f"price of {meter}", 0, to_nanos("1000"), to_text) for meter in Meter.values},
    **{f"{meter}_included": Term(f"free amount of {meter}", 0, 10**9) for meter in Meter.values},
}

_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)

# The list that applies at a time, once for each of its sizes. Every start reads this, and Django takes several times as
# long to build the query as PostgreSQL takes to run it.
_PRICES_AT = """
    SELECT list.*, price.size, price.multiplier
    FROM billing_pricelist list JOIN billing_sizeprice price ON price.price_list_id = list.id
    WHERE list.starts_at = (SELECT max(starts_at) FROM billing_pricelist WHERE starts_at <= %s)
    ORDER BY price.multiplier, price.size
"""


@dataclass(frozen=True)
class Price:
    size: str
    multiplier: Decimal
    tariff: Tariff
    persistent_increment_seconds: int

    @property
    def persistent(self) -> "Price":
        return replace(self, tariff=replace(self.tariff, increment_seconds=self.persistent_increment_seconds))


def price_list_at(moment: datetime) -> PriceList:
    return PriceList.objects.filter(starts_at__lte=moment).latest("starts_at")


def lists_from_now() -> QuerySet[PriceList]:
    """Returns the current price list and the scheduled lists."""
    return PriceList.objects.filter(starts_at__gte=price_list_at(clock.now()).starts_at).order_by("starts_at")


def lists_before_now(since: datetime) -> QuerySet[PriceList]:
    """Returns the lists that have applied at some time since then, and no longer do."""
    first, current = price_list_at(since), price_list_at(clock.now())
    return PriceList.objects.filter(starts_at__gte=first.starts_at, starts_at__lt=current.starts_at)


def retired_sizes() -> set[str]:
    return {name for _, names in retired_sizes_asked.send(None) for name in names or ()}


def current_prices() -> dict[str, Price]:
    """Returns the prices by size, cheapest first."""
    rows: Iterable[Any] = PriceList.objects.raw(_PRICES_AT, [clock.now()])
    return {row.size: _price(row, row.size, row.multiplier) for row in rows}


def prices_in(price_list: PriceList) -> dict[str, Price]:
    """Returns the prices by size, cheapest first. For many lists, prefetch their `sizes`."""
    rows = sorted(price_list.sizes.all(), key=lambda row: (row.multiplier, row.size))
    return {row.size: _price(price_list, row.size, row.multiplier) for row in rows}


def minutes_of(allowance: int) -> int:
    """Returns how many minutes at 1× the allowance buys at the current price."""
    rate = price_list_at(clock.now()).nanos_per_minute
    return allowance // rate if rate else 0


@transaction.atomic
def ensure_price_list(multipliers: dict[str, Decimal]) -> None:
    """Gives a new installation its first prices."""
    if not PriceList.objects.exists():
        first = PriceList.objects.create(
            starts_at=_BEGINNING, nanos_per_minute=to_nanos(DEFAULT_RATE_PER_MINUTE)
        )
        for size, multiplier in multipliers.items():
            SizePrice.objects.create(price_list=first, size=size, multiplier=multiplier)


def _price(price_list: PriceList, size: str, multiplier: Decimal) -> Price:
    per_hour = int((price_list.nanos_per_minute * 60 * multiplier).to_integral_value(ROUND_HALF_UP))
    return Price(
        size,
        multiplier,
        Tariff(per_hour, price_list.minimum_seconds, price_list.increment_seconds),
        price_list.persistent_increment_seconds,
    )
