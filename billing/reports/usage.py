"""A month's usage totals, and the rows that make up each total."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Max, Q, QuerySet, Sum
from django.urls import reverse

from billing import clock
from billing.models import Meter, Total, Usage, Wallet
from billing.months import month_of, next_month, start_of_day
from billing.periods import Period
from billing.spending import spending_by_day
from billing.statements import line_title
from common.errors import ApiError, quoted
from common.quantities import parse_day
from workspaces.models import Workspace

BREAKDOWNS = ("label", "sandbox", "person", "size", "meter")


@dataclass(frozen=True)
class Month:
    wallet: Wallet
    month: date
    by_day: dict[date, int]
    seconds: int

    @classmethod
    def of(cls, wallet: Wallet, month: date) -> "Month":
        totals = list(Total.objects.filter(wallet=wallet, month=month, dimension=Total.Dimension.DAY))
        spent = {total.key: total.amount for total in totals}
        days = (month + timedelta(days=count) for count in range((next_month(month) - month).days))
        return cls(
            wallet,
            month,
            {day: spent.get(day.isoformat(), 0) for day in days},
            sum(t.seconds for t in totals),
        )

    @property
    def spent(self) -> int:
        return sum(self.by_day.values())

    @property
    def forecast(self) -> int | None:
        """Projects the month's total from the average rate so far, taken over at least a day. None for other months."""
        now = clock.now()
        if self.month != month_of(now):
            return None

        second = timedelta(seconds=1)
        elapsed = max(
            now - max(start_of_day(self.month), self.wallet.workspace.created_at), timedelta(days=1)
        )
        remaining = start_of_day(next_month(self.month)) - now
        return self.spent + self.spent * (remaining // second) // (elapsed // second)

    def totals(self, dimension: str) -> QuerySet[Total]:
        """Returns the totals of one dimension, most expensive first."""
        return Total.objects.filter(wallet=self.wallet, month=self.month, dimension=dimension).order_by(
            "-amount", "key"
        )


def usage_behind(wallet: Wallet, period: Period, only: "Selection") -> QuerySet[Usage]:
    rows = wallet.usage.filter(only.condition, day__range=(period.first, period.last))
    return rows.select_related("hold", "tally")


def total_behind(wallet: Wallet, period: Period, only: "Selection") -> int:
    """Adds up rows only where no stored total has the answer."""
    if not only.dimension:
        return sum(spending_by_day(wallet, period.first, period.last).values())
    rows: QuerySet[Any] = usage_behind(wallet, period, only)
    if period.is_one_month and not only.remainder_title:
        rows = Total.objects.filter(wallet=wallet, month=period.first, dimension=only.dimension, key=only.key)
    return int(rows.aggregate(total=Sum("amount", default=0))["total"])


def usage_address(workspace: Workspace, period: Period, only: "Selection | None" = None) -> str:
    selected = {"by": only.dimension, "key": only.key} if only else {}
    return reverse("usage", args=[workspace.name], query=period.query | selected)


def rounding_rows(rows: Sequence[Usage]) -> set[int]:
    """Returns the ids of the rows that charge no running time, but round a run up to its minimum or increment."""
    ended = {row.hold_id for row in rows if row.hold and row.hold.closed_at}
    last_rows = set(
        Usage.objects.filter(hold__in=ended)
        .values("hold")
        .annotate(last=Max("id"))
        .values_list("last", flat=True)
    )
    return {row.id for row in rows if row.id in last_rows and _is_rounding(row)}


def _is_rounding(last_row: Usage) -> bool:
    """Running time is booked without overlap, and lies in the past. Rounding is booked in the run's last second."""
    hold = last_row.hold
    if not (hold and hold.started_at and hold.closed_at):
        return False

    end = last_row.started_at + timedelta(seconds=last_row.seconds)
    overlaps = end != hold.started_at + timedelta(seconds=hold.billed_seconds)
    is_rounded = hold.increment_seconds > 1 or hold.minimum_seconds > 0
    return is_rounded and (overlaps or (last_row.started_at == hold.started_at and end > hold.closed_at))


@dataclass(frozen=True)
class Selection:
    """A filter for the usage rows that make up one total. Without a dimension, it selects all rows."""

    dimension: str = ""
    key: str = ""

    @classmethod
    def find(cls, wallet: Wallet, dimension: str, key: str) -> "Selection":
        """Builds the filter. A key that has no usage in any month is probably a typo, so it raises an error."""
        dimension, key = dimension.strip().lower(), key.strip()
        if not dimension and not key:
            return cls()
        if dimension not in ("day", "line", *BREAKDOWNS):
            choices = f"Usage is counted by day, {', '.join(BREAKDOWNS)}"
            raise ApiError(
                "invalid",
                f"{choices}, and not by {quoted(dimension)}." if dimension else f"{choices}. Say which.",
            )
        if dimension == "day":
            return cls(dimension, parse_day(key).isoformat())
        if dimension == "meter" and key.lower() in ("compute", *Meter.values):
            return cls(dimension, key.lower())
        if key.isprintable() and (remainder := cls(dimension, key.lower())).remainder_title:
            return remainder
        return cls(dimension, _known_key(wallet, dimension, key))

    @property
    def remainder_title(self) -> str:
        """Names a selection of what has no size, or of what lacks one label, as "team=" does. Otherwise it is empty."""
        if (self.dimension, self.key) == ("size", ""):
            return "Storage and traffic"
        name, equals, value = self.key.partition("=")
        return f"No {name} label" if self.dimension == "label" and equals and not value else ""

    def title(self, wallet: Wallet) -> str:
        """Names the selection in words, also in a month in which it has no usage."""
        if self.remainder_title:
            return self.remainder_title
        if self.dimension == "day":
            return f"{parse_day(self.key):%-d %B %Y}"
        if self.dimension in ("line", "meter"):
            return line_title(self.key)
        names = Total.objects.filter(wallet=wallet, dimension=self.dimension, key=self.key).order_by("-month")
        return (self.dimension and names.values_list("name", flat=True).first()) or self.key

    @property
    def condition(self) -> Q:
        key = self.key
        match self.dimension:
            case "day":
                return Q(day=key)
            case "sandbox":
                return _on_hold_or_tally(subject_id=key)
            case "size":
                return Q(hold__size=key) if key else Q(hold=None)
            case "person":
                return _on_hold_or_tally(creator_email=key)
            case "label":
                name, _, value = key.partition("=")
                if not key:
                    return Q(labels={})
                return Q(labels__contains={name: value}) if value else ~Q(labels__has_key=name)
            case "meter":
                return Q(tally=None) if key == "compute" else Q(tally__meter=key)
            case "line":
                meter, _, size = key.partition(":")
                return (
                    Q(late=True)
                    if key == "late"
                    else Q(late=False) & (Q(hold__size=size) | Q(tally__meter=meter))
                )
        return Q()


def _known_key(wallet: Wallet, dimension: str, key: str) -> str:
    """Returns the stored form of a key, which the user may have typed in another case, or as a sandbox's name."""
    totals = Total.objects.filter(wallet=wallet, dimension=dimension).values_list("key", flat=True).distinct()
    if key.isprintable() and totals.filter(key=key).exists():
        return key

    alike = list(totals.filter(Q(key__iexact=key) | Q(name__iexact=key))[:2]) if key.isprintable() else []
    if not alike:
        raise ApiError("invalid", f"{wallet.workspace} has no usage with the {dimension} {quoted(key)}.")
    if len(alike) > 1:
        raise ApiError("invalid", f"{quoted(key)} could be {alike[0]} or {alike[1]}. Give the exact key.")
    return str(alike[0])


def _on_hold_or_tally(**conditions: object) -> Q:
    return Q(**{f"hold__{name}": value for name, value in conditions.items()}) | Q(
        **{f"tally__{name}": value for name, value in conditions.items()}
    )
