"""Price lists. Each has a start, so a change never rewrites the past."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from billing import clock
from billing.models import Meter, PriceList, SizePrice
from billing.money import to_nanos, to_text
from billing.months import month_of, start_of_day
from billing.pricing.tariff import Tariff
from common.refusals import Refusal, quoted
from workspaces.actors import Operator
from workspaces.audit import audit_operator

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
    """The one in force, and those to come."""
    return PriceList.objects.filter(starts_at__gte=price_list_at(clock.now()).starts_at).order_by("starts_at")


def current_prices() -> dict[str, Price]:
    return prices_in(price_list_at(clock.now()))


def prices_in(price_list: PriceList) -> dict[str, Price]:
    """By size, cheapest first."""
    return {row.size: _price(price_list, row) for row in price_list.sizes.order_by("multiplier", "size")}


def minutes_of(allowance: int) -> int:
    """At 1×, and at the rate that this month's allowance was granted at."""
    rate = price_list_at(start_of_day(month_of(clock.now()))).nanos_per_minute
    return allowance // rate if rate else 0


@transaction.atomic
def change_prices(
    *,
    operator: Operator,
    starts_at: datetime | None = None,
    multipliers: dict[str, Decimal] | None = None,
    **asked: int | None,
) -> PriceList:
    """A copy of the list in force at that time, with changes to its multipliers and `TERMS`.

    It replaces one with the same start.
    """
    if starts_at and starts_at < clock.now():
        raise Refusal("invalid", "Prices cannot change in the past. Name a later day, or none for now.")

    starts_at = starts_at or clock.now()
    before = price_list_at(starts_at)
    sizes = dict(before.sizes.values_list("size", "multiplier"))
    terms = {name: getattr(before, name) for name in TERMS}
    terms |= {name: value for name, value in asked.items() if value is not None}
    _check(terms, multipliers or {}, sizes)

    PriceList.objects.filter(starts_at=starts_at).delete()
    price_list = PriceList.objects.create(starts_at=starts_at, **terms)
    for size, multiplier in (sizes | (multipliers or {})).items():
        SizePrice.objects.create(price_list=price_list, size=size, multiplier=multiplier)

    changed: dict[str, object] = {
        TERMS[name].title.replace(" ", "_"): TERMS[name].show(value)
        for name, value in terms.items()
        if value != getattr(before, name)
    }
    if others := [f"{size}={new}" for size, new in (multipliers or {}).items() if new != sizes[size]]:
        changed["multipliers"] = others
    audit_operator(operator, None, "prices.change", price_list, **changed)
    return price_list


def reminder_of_later_list(price_list: PriceList) -> str:
    """Empty if there is none."""
    later = PriceList.objects.filter(starts_at__gt=price_list.starts_at).order_by("starts_at").first()
    return (
        f"The list from {later.starts_at:%-d %B %Y} keeps its own prices, so change that too."
        if later
        else ""
    )


def price_new_size(size: str, multiplier: Decimal) -> None:
    """In the list in force and in those to come. It has had no price, so no past is rewritten."""
    _check_multiplier(multiplier)
    for price_list in lists_from_now():
        SizePrice.objects.create(price_list=price_list, size=size, multiplier=multiplier)


def _check(terms: dict[str, int], multipliers: dict[str, Decimal], sizes: dict[str, Decimal]) -> None:
    for name, value in terms.items():
        title, least, most, show = TERMS[name]
        if not least <= value <= most:
            raise Refusal("invalid", f"The {title} is from {show(least)} to {show(most)}.")
    for size, multiplier in multipliers.items():
        if size not in sizes:
            raise Refusal("invalid", f"There is no size {quoted(size)}. The sizes are {', '.join(sizes)}.")
        _check_multiplier(multiplier)


def _check_multiplier(multiplier: Decimal) -> None:
    if not 0 <= multiplier <= 1000 or multiplier != round(multiplier, 4):
        raise Refusal("invalid", "A multiplier is from 0 to 1000, with up to four decimals.")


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
        row.size,
        row.multiplier,
        Tariff(per_hour, price_list.minimum_seconds, price_list.increment_seconds),
        price_list.persistent_increment_seconds,
    )
