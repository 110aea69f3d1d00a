"""Spending over a range of days, split by size, person or label, and how it changed from the period before."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Abs

from billing import clock
from billing.models import DayTotal, Wallet
from billing.months import day_of
from billing.periods import Period
from billing.reports.usage import Selection
from billing.spending import spending_by_day
from common.errors import ApiError, quoted
from common.labels import clean_label_name

MAX_SERIES = 5
MAX_CHANGES = 3
MAX_LABEL_NAMES = 20


class Share(NamedTuple):
    """One series: its amount in each part of the period. The rest that has no rows of its own has no selection."""

    name: str
    amounts: list[int]
    selection: Selection | None


class Change(NamedTuple):
    selection: Selection
    before: int
    now: int

    @property
    def difference(self) -> int:
        return self.now - self.before


@dataclass(frozen=True)
class Trend:
    period: Period
    # "size", "person", or like "label:team".
    by: str
    # "day", "week" or "month", which is what `parts` are.
    step: str
    parts: list[Period]
    shares: list[Share]
    total: int
    earlier: Period
    total_before: int
    label_names: list[str]
    # The largest changes of labels, of people and of sizes.
    changes: dict[str, list[Change]]

    @property
    def difference(self) -> int:
        return self.total - self.total_before


def trend_of(wallet: Wallet, period: Period, by: str) -> Trend:
    by, (step, parts), earlier = parse_split(by), period.split(), period.before(day_of(clock.now()))
    spent = spending_by_day(wallet, earlier.first, period.last)
    both = DayTotal.objects.filter(
        Q(day__range=(earlier.first, earlier.last)) | Q(day__gte=period.first),
        wallet=wallet,
        day__range=(earlier.first, period.last),
    )
    names = _dearest(both.filter(dimension="label"), MAX_LABEL_NAMES)
    dimensions = {"label": [f"label:{name}" for name in names], "person": ["person"], "size": ["size"]}

    totals = _sum_parts(spent, parts)
    return Trend(
        period,
        by,
        step,
        parts,
        _shares(both.filter(dimension=by, day__gte=period.first), by, parts, totals),
        sum(totals),
        earlier,
        sum(_sum_parts(spent, [earlier])),
        sorted(names),
        {kind: _changes(both.filter(dimension__in=each), period.first) for kind, each in dimensions.items()},
    )


def parse_split(text: str) -> str:
    kind, _, name = text.strip().lower().partition(":")
    if kind == "label" and name:
        return f"label:{clean_label_name(name, field='by')}"
    if kind in ("size", "person") and not name:
        return kind
    message = (
        f"Spending is split by size, by person or by a label, as in label:team, and not by {quoted(text)}."
    )
    raise ApiError("invalid", message, field="by")


def _dearest(rows: QuerySet[DayTotal], most: int) -> list[str]:
    totals = rows.values("key").annotate(total=Sum("amount")).filter(total__gt=0).order_by("-total", "key")
    return list(totals.values_list("key", flat=True)[:most])


def _shares(rows: QuerySet[DayTotal], by: str, parts: list[Period], totals: list[int]) -> list[Share]:
    by_key: dict[str, dict[date, int]] = {key: {} for key in _dearest(rows, MAX_SERIES)}
    for key, day, amount in rows.filter(key__in=by_key).values_list("key", "day", "amount"):
        by_key[key][day] = amount
    selections = {key: _selection(by, key) for key in by_key}
    shares = [
        Share(selections[key].key, _sum_parts(days, parts), selections[key]) for key, days in by_key.items()
    ]

    keyed = _sum_parts(dict(rows.values_list("day").annotate(Sum("amount"))), parts)
    others = [amount - sum(share.amounts[n] for share in shares) for n, amount in enumerate(keyed)]
    unkeyed = _selection(by, "")
    shares.append(Share("Others", others, None))
    shares.append(
        Share(unkeyed.remainder_title, [a - b for a, b in zip(totals, keyed, strict=True)], unkeyed)
    )
    return [share for share in shares if any(share.amounts)]


def _changes(rows: QuerySet[DayTotal], first: date) -> list[Change]:
    before, now = (Sum("amount", filter=when, default=0) for when in (Q(day__lt=first), Q(day__gte=first)))
    found = rows.values("dimension", "key").annotate(before=before, now=now, moved=Abs(now - before))
    return [
        Change(_selection(row["dimension"], row["key"]), int(row["before"]), int(row["now"]))
        for row in found.filter(moved__gt=0).order_by("-moved", "dimension", "key")[:MAX_CHANGES]
    ]


def _selection(by: str, key: str) -> Selection:
    dimension, _, name = by.partition(":")
    return Selection(dimension, f"{name}={key}" if name else key)


def _sum_parts(amounts: dict[date, int], parts: list[Period]) -> list[int]:
    return [
        sum(int(each) for day, each in amounts.items() if part.first <= day <= part.last) for part in parts
    ]
