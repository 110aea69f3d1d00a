"""Monthly statements. A closed statement is stored and never changes. An open month's is computed on request."""

from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import Sum

from billing.models import ON_STATEMENTS, OWNED, Entry, Meter, Statement, Total, Wallet
from billing.money import NANOS_PER_CENT, to_cents
from billing.months import next_month, start_of_day

FORMAT = 1
# This delay lets the runs that cross midnight be charged before their month closes.
CLOSES_AFTER = timedelta(hours=1)

_SECTIONS = {
    "credit": "Credit added",
    "usage": "Usage",
    "adjustment": "Refunds and adjustments",
    "expiry": "Expired",
}
_SECTION_OF = {"grant": "credit", "expiry": "expiry", "refund": "adjustment", "adjustment": "adjustment"}


@dataclass
class Line:
    """A line of a statement. `nanos` is exact, and negative if credit went out. `cents` is the amount shown."""

    section: str
    description: str
    nanos: int
    cents: int = 0
    seconds: int | None = None
    # How to find the rows behind this line: by the key of its usage total, or else by the kind of posting.
    usage_line: str = ""
    posting_kind: str = ""

    @property
    def section_title(self) -> str:
        return _SECTIONS[self.section]


@dataclass(frozen=True)
class MonthlyStatement:
    month: date
    closed_at: datetime | None
    opening: int
    lines: list[Line]

    @property
    def closing(self) -> int:
        return self.opening + sum(line.nanos for line in self.lines)

    @property
    def charged(self) -> int:
        """The total of all usage on the statement, including late usage."""
        return -sum(line.nanos for line in self.lines if line.usage_line)

    @property
    def credited(self) -> int:
        """The credit that was added, minus the credit that expired or was taken back."""
        return sum(line.nanos for line in self.lines if not line.usage_line)

    @property
    def rounding_cents(self) -> int:
        """The correction that makes the cents add up after each figure has been rounded separately."""
        return to_cents(self.closing) - to_cents(self.opening) - sum(line.cents for line in self.lines)


def closes_at(month: date) -> datetime:
    return start_of_day(next_month(month)) + CLOSES_AFTER


def close_month(wallet: Wallet) -> None:
    """Closes the oldest open month. The caller holds the wallet's lock, and saves the wallet."""
    statement = statement_for(wallet, wallet.open_month)
    document = {"format": FORMAT, "lines": [asdict(line) for line in statement.lines]}
    Statement.objects.create(
        wallet=wallet,
        month=statement.month,
        opening=statement.opening,
        closing=statement.closing,
        document=document,
    )
    wallet.open_month = next_month(wallet.open_month)


def statement_for(wallet: Wallet, month: date) -> MonthlyStatement:
    last = wallet.statements.filter(month__lte=month).order_by("-month").first()
    if last and last.month == month:
        return load_statement(last)

    opening, earlier = (last.closing, next_month(last.month)) if last else (0, wallet.open_month)
    while earlier < month:
        opening += sum(line.nanos for line in _lines(wallet, earlier))
        earlier = next_month(earlier)
    return MonthlyStatement(month, None, opening, _lines(wallet, month))


def load_statement(statement: Statement) -> MonthlyStatement:
    lines = [Line(**line) for line in statement.document["lines"]]
    return MonthlyStatement(statement.month, statement.created_at, statement.opening, lines)


def _lines(wallet: Wallet, month: date) -> list[Line]:
    totals = Total.objects.filter(wallet=wallet, month=month, dimension=Total.Dimension.LINE).order_by("key")
    usage = [_usage_line(total) for total in totals]
    _apportion(usage)

    entries = Entry.objects.filter(
        posting__wallet=wallet,
        posting__month=month,
        posting__kind__in=ON_STATEMENTS,
        account__kind__in=OWNED,
    )
    rows: Any = entries.values_list("posting__kind", "posting__description").annotate(Sum("amount"))
    others = [
        Line(_SECTION_OF[kind], description, int(nanos), to_cents(int(nanos)), posting_kind=kind)
        for kind, description, nanos in rows.order_by("posting__description")
    ]
    return sorted([*others, *usage], key=lambda line: list(_SECTIONS).index(line.section))


def line_title(key: str) -> str:
    """Names the usage with this key, which is "late", a meter, or like "compute:2vcpu-8gb"."""
    meter, _, size = key.partition(":")
    if meter == "late":
        return "Usage of a closed month, settled late"
    if meter == "compute":
        return f"Compute, {size}" if size else "Compute"
    return Meter(meter).label


def _usage_line(total: Total) -> Line:
    meter, description = total.key.partition(":")[0], line_title(total.key)
    if meter in Meter.values:
        description += f", {total.quantity:,.3f} {Meter(meter).unit}"
    section = "adjustment" if meter == "late" else "usage"
    return Line(section, description, -total.amount, seconds=total.seconds or None, usage_line=total.key)


def _apportion(lines: list[Line]) -> None:
    """Rounds each line up or down to a cent, so that the lines add up to the rounded total."""
    for line in lines:
        line.cents = -(-line.nanos // NANOS_PER_CENT)
    missing = to_cents(-sum(line.nanos for line in lines)) + sum(line.cents for line in lines)
    for line in sorted(lines, key=lambda line: -line.nanos % NANOS_PER_CENT, reverse=True)[:missing]:
        line.cents -= 1
