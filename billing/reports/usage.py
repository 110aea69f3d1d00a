"""A month's usage in totals, and the rows behind each total."""

from dataclasses import dataclass
from datetime import date, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from billing import clock
from billing.models import Total, Usage, Wallet
from billing.months import month_of, next_month, start_of_day
from common.names import as_id
from common.quantities import parse_day
from common.refusals import Refusal, quoted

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
        """At the average rate so far, counting at least a day. None for any month but this one."""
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
        """The dearest first."""
        return Total.objects.filter(wallet=self.wallet, month=self.month, dimension=dimension).order_by(
            "-amount", "key"
        )


def usage_behind(wallet: Wallet, month: date, dimension: str = "", key: str = "") -> QuerySet[Usage]:
    rows = wallet.usage.filter(day__gte=month, day__lt=next_month(month)).select_related("hold", "tally")
    return rows.filter(_condition(dimension, key)) if dimension else rows


def _condition(dimension: str, key: str) -> Q:
    if not key.isprintable():
        raise Refusal("invalid", f"{quoted(key)} is not something that usage is counted by.")

    match dimension:
        case "day":
            return Q(day=parse_day(key))
        case "sandbox":
            return _of_either(subject_id=as_id(key) or UUID(int=0))
        case "size":
            return Q(hold__size=key)
        case "person":
            return _of_either(creator_email=key)
        case "label":
            return (
                _of_either(labels__contains=dict([key.partition("=")[::2]])) if key else _of_either(labels={})
            )
        case "meter":
            return Q(tally=None) if key == "compute" else Q(tally__meter=key)
        case "line":
            meter, _, size = key.partition(":")
            return (
                Q(late=True)
                if key == "late"
                else Q(late=False) & (Q(hold__size=size) | Q(tally__meter=meter))
            )
    raise Refusal(
        "invalid", f"Usage is counted by day, {', '.join(BREAKDOWNS)}, and not by {quoted(dimension)}."
    )


def _of_either(**conditions: object) -> Q:
    return Q(**{f"hold__{name}": value for name, value in conditions.items()}) | Q(
        **{f"tally__{name}": value for name, value in conditions.items()}
    )
