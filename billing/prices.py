"""Looks up the prices in force at a moment."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal

from django.db import transaction
from django.utils import timezone

from billing.models import PriceList, SizePrice
from billing.money import to_nanos
from billing.tariff import Tariff

DEFAULT_RATE_PER_MINUTE = "0.0036"

_BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Price:
    size: str
    multiplier: Decimal
    tariff: Tariff


def price_list_at(moment: datetime) -> PriceList:
    return PriceList.objects.filter(starts_at__lte=moment).latest("starts_at")


def current_prices() -> dict[str, Price]:
    """By size, cheapest first."""
    price_list = price_list_at(timezone.now())
    return {row.size: _price(price_list, row) for row in price_list.sizes.order_by("multiplier", "size")}


@transaction.atomic
def ensure_price_list(multipliers: dict[str, Decimal]) -> None:
    """Gives a new installation its first prices."""
    if not PriceList.objects.exists():
        first = PriceList.objects.create(
            starts_at=_BEGINNING, nanos_per_minute=to_nanos(DEFAULT_RATE_PER_MINUTE)
        )
        for size, multiplier in multipliers.items():
            SizePrice.objects.create(price_list=first, size=size, multiplier=multiplier)


def _price(price_list: PriceList, row: SizePrice) -> Price:
    per_hour = int((price_list.nanos_per_minute * 60 * row.multiplier).to_integral_value(ROUND_HALF_UP))
    return Price(
        row.size, row.multiplier, Tariff(per_hour, price_list.minimum_seconds, price_list.increment_seconds)
    )
