"""Changes prices, now or from a later day.

A price list records which values were set for it, and copies all other values from the previous list. Changes can
therefore be scheduled, edited and cancelled in any order.
"""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

from django.db import transaction

from billing import clock
from billing.models import PriceList, SizePrice
from billing.months import start_of_day
from billing.prices.lists import TERMS, lists_from_now, price_list_at
from common.errors import ApiError, quoted
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator

# The prefix that marks a value's name as the multiplier of a size.
SIZE = "size:"


def lock_prices() -> None:
    """Locks all price lists by locking the row of the first list, which is never deleted."""
    PriceList.objects.select_for_update(no_key=True).earliest("starts_at")


def values_of(price_list: PriceList) -> dict[str, Any]:
    multipliers = {SIZE + row.size: row.multiplier for row in price_list.sizes.all()}
    return {name: getattr(price_list, name) for name in TERMS} | multipliers


def describe_changes(price_list: PriceList) -> list[str]:
    values = values_of(price_list)
    return [
        f"{TERMS[name].title} {TERMS[name].show(values[name])}"
        if name in TERMS
        else f"{name.removeprefix(SIZE)} {values[name].normalize():f}×"
        for name in price_list.changed
    ]


def scheduled_list(day: date) -> PriceList:
    if found := PriceList.objects.filter(starts_at=start_of_day(day), starts_at__gt=clock.now()).first():
        return found
    raise ApiError("not_found", f"No change of prices is still to come on {day:%-d %B %Y}.")


@transaction.atomic
def change_prices(
    *,
    operator: Operator,
    starts_at: datetime | None = None,
    multipliers: Mapping[str, Decimal] | None = None,
    **terms: int | None,
) -> PriceList:
    """Sets some multipliers and `TERMS` from `starts_at`, until a later list sets its own values for them."""
    lock_prices()
    if starts_at and starts_at < clock.now():
        raise ApiError("invalid", "Prices cannot change in the past. Name a later day, or none for now.")

    starts_at = starts_at or clock.now()
    before = values_of(price_list_at(starts_at))
    requested: dict[str, Any] = {name: value for name, value in terms.items() if value is not None}
    requested |= {SIZE + size: value for size, value in (multipliers or {}).items()}
    _check(requested, before)

    price_list = PriceList.objects.filter(starts_at=starts_at).first() or PriceList(starts_at=starts_at)
    price_list.changed = sorted({*price_list.changed, *requested})
    _save(price_list, before | requested)
    _carry_forward()

    changes = {name: value for name, value in requested.items() if value != before[name]}
    audit_operator(operator, None, "prices.change", price_list, **_audit_detail(changes))
    return price_list


@transaction.atomic
def cancel_prices(*, operator: Operator, day: date) -> None:
    lock_prices()
    price_list = scheduled_list(day)
    audit_operator(operator, None, "prices.cancel", price_list, changes=describe_changes(price_list))
    price_list.delete()
    _carry_forward()


def price_new_size(size: str, multiplier: Decimal) -> None:
    """Adds a size to the current and the scheduled lists. The size had no price, so no past charge changes."""
    _check_multiplier(multiplier)
    lock_prices()
    for price_list in lists_from_now():
        SizePrice.objects.create(price_list=price_list, size=size, multiplier=multiplier)


def _carry_forward() -> None:
    for earlier, later in pairwise(lists_from_now()):
        own = values_of(later)
        _save(later, values_of(earlier) | {name: own[name] for name in later.changed})


def _save(price_list: PriceList, values: Mapping[str, Any]) -> None:
    for name in TERMS:
        setattr(price_list, name, values[name])
    price_list.save()
    sizes = [
        SizePrice(price_list=price_list, size=name.removeprefix(SIZE), multiplier=value)
        for name, value in values.items()
        if name not in TERMS
    ]
    SizePrice.objects.bulk_create(
        sizes, update_conflicts=True, unique_fields=["price_list", "size"], update_fields=["multiplier"]
    )


def _audit_detail(changes: Mapping[str, Any]) -> dict[str, object]:
    detail: dict[str, object] = {
        term.title.replace(" ", "_"): term.show(changes[name])
        for name, term in TERMS.items()
        if name in changes
    }
    if sizes := [
        f"{name.removeprefix(SIZE)}={value}" for name, value in changes.items() if name not in TERMS
    ]:
        detail["multipliers"] = sizes
    return detail


def _check(requested: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    if not requested:
        raise ApiError("invalid", "No price was changed, so nothing is saved.")
    for name, value in requested.items():
        if name in TERMS:
            title, least, most, show = TERMS[name]
            if not least <= value <= most:
                raise ApiError("invalid", f"The {title} is from {show(least)} to {show(most)}.")
        elif name in known:
            _check_multiplier(value)
        else:
            sizes = ", ".join(each.removeprefix(SIZE) for each in known if each not in TERMS)
            raise ApiError(
                "invalid", f"There is no size {quoted(name.removeprefix(SIZE))}. The sizes are {sizes}."
            )


def _check_multiplier(multiplier: Decimal) -> None:
    if not 0 <= multiplier <= 1000 or multiplier != round(multiplier, 4):
        raise ApiError("invalid", "A multiplier is from 0 to 1000, with up to four decimals.")
