"""Monthly statements. A closed one is stored and never changes; an open month's is worked out when asked for."""

from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import Sum

from billing.models import ON_STATEMENTS, OWNED, Entry, Meter, Statement, Total, Wallet
from billing.money import NANOS_PER_CENT, to_cents
from billing.months import next_month, start_of_day

FORMAT = 1
# Long enough for the runs that cross midnight to be settled.
CLOSES_AFTER = timedelta(hours=1)

_SECTION_OF = {"grant": "credit", "expiry": "expiry", "refund": "adjustment", "adjustment": "adjustment"}


@dataclass
class Line:
    """`nanos` is exact, and negative where credit went out. `cents` is what is shown."""

    section: str
    description: str
    nanos: int
    cents: int = 0
    seconds: int | None = None
    # What leads to its rows: the `line` of usage, or else the kind of posting.
    usage_line: str = ""
    posting_kind: str = ""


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
        """All usage on it, late usage too."""
        return -sum(line.nanos for line in self.lines if line.usage_line)

    @property
    def credited(self) -> int:
        """Less what expired or was taken back."""
        return sum(line.nanos for line in self.lines if not line.usage_line)

    @property
    def rounding_cents(self) -> int:
        """What makes the cents add up, when each figure is the nearest cent to its exact amount."""
        return to_cents(self.closing) - to_cents(self.opening) - sum(line.cents for line in self.lines)


def closes_at(month: date) -> datetime:
    return start_of_day(next_month(month)) + CLOSES_AFTER


def close_month(wallet: Wallet) -> None:
    """Closes the oldest open month. The caller holds the lock, and saves the wallet."""
    sheet = statement_for(wallet, wallet.open_month)
    document = {"format": FORMAT, "lines": [asdict(line) for line in sheet.lines]}
    Statement.objects.create(
        wallet=wallet, month=sheet.month, opening=sheet.opening, closing=sheet.closing, document=document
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
    order = ["credit", "usage", "adjustment", "expiry"]
    return sorted([*others, *usage], key=lambda line: order.index(line.section))


def _usage_line(total: Total) -> Line:
    meter, _, size = total.key.partition(":")
    line = Line(
        "usage", f"Compute, {size}", -total.amount, seconds=total.seconds or None, usage_line=total.key
    )
    if meter == "late":
        line.section, line.description = "adjustment", "Usage of a closed month, settled late"
    elif meter != "compute":
        line.description = f"{Meter(meter).label}, {total.quantity:,.3f} {Meter(meter).unit}"
    return line


def _apportion(lines: list[Line]) -> None:
    """Rounds each line to one of its two nearest cents, so that together they make the rounded total."""
    for line in lines:
        line.cents = -(-line.nanos // NANOS_PER_CENT)
    missing = to_cents(-sum(line.nanos for line in lines)) + sum(line.cents for line in lines)
    for line in sorted(lines, key=lambda line: -line.nanos % NANOS_PER_CENT, reverse=True)[:missing]:
        line.cents -= 1
