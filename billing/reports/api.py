"""The routes for usage, exports and statements."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from django.conf import settings
from django.http import StreamingHttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from billing.access import find_month, find_period, visible_wallet
from billing.money import NANOS_PER_CENT, to_cents, to_text
from billing.reports.exports import Format, export_for
from billing.reports.trends import trend_of
from billing.reports.usage import BREAKDOWNS, Month
from billing.statements import MonthlyStatement, load_statement, statement_for
from common.amounts import DecimalText
from common.paging import DEFAULT_LIMIT
from workspaces.web.api import ApiRequest, Limit

router = Router(tags=["Billing"])


class TotalSchema(Schema):
    key: str
    name: str
    seconds: int
    amount: DecimalText


class MeterTotalSchema(TotalSchema):
    quantity: DecimalText = Field(description="GB-months of storage, or GB of reads or writes.")


class UsageSchema(Schema):
    month: str
    currency: str
    total: DecimalText
    seconds: int
    forecast: DecimalText | None
    by_day: dict[str, str]
    by_meter: list[MeterTotalSchema]
    by_sandbox: list[TotalSchema]
    by_size: list[TotalSchema]
    by_person: list[TotalSchema]
    by_label: list[TotalSchema]


class SeriesSchema(Schema):
    name: str
    total: DecimalText
    amounts: list[DecimalText] = Field(description="One for each of `starts`.")


class ChangeSchema(Schema):
    by: Literal["label", "person", "size"]
    key: str
    before: DecimalText
    now: DecimalText


class SpendingSchema(Schema):
    first: date
    last: date
    currency: str
    total: DecimalText
    step: Literal["day", "week", "month"]
    starts: list[date] = Field(description="The first day of each step.")
    series: list[SeriesSchema] = Field(
        description="The five dearest, and then the rest. They add up to `total`."
    )
    first_before: date
    last_before: date
    total_before: DecimalText
    changes: list[ChangeSchema] = Field(description="The three largest among labels, people and sizes each.")


class LineSchema(Schema):
    section: Literal["credit", "usage", "adjustment", "expiry"]
    description: str
    seconds: int | None
    amount: DecimalText
    exact: DecimalText


class StatementSchema(Schema):
    """Amounts are rounded to cents, and add up. `exact` and `charged` are not rounded."""

    month: str
    currency: str
    closed_at: datetime | None
    opening: DecimalText
    lines: list[LineSchema]
    rounding: DecimalText
    closing: DecimalText
    charged: DecimalText


class StatementList(Schema):
    statements: list[StatementSchema]


@router.get("/billing/usage", response=UsageSchema, summary="Show a month's usage")
def show_usage(
    request: ApiRequest,
    month: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Any:
    """Each breakdown lists its `limit` most expensive entries. The export has every entry."""
    wallet = visible_wallet(request.auth)
    report = Month.of(wallet, find_month(wallet, month))
    return {
        "month": f"{report.month:%Y-%m}",
        "currency": settings.CURRENCY,
        "total": to_text(report.spent),
        "seconds": report.seconds,
        "forecast": None if report.forecast is None else _cents(to_cents(report.forecast)),
        "by_day": {day.isoformat(): to_text(amount) for day, amount in report.by_day.items()},
        **{
            f"by_{name}": [
                {**vars(t), "amount": to_text(t.amount), "quantity": f"{t.quantity:f}"}
                for t in report.totals(name)[:limit]
            ]
            for name in BREAKDOWNS
        },
    }


@router.get("/billing/spending", response=SpendingSchema, summary="Show spending over a range of days")
def show_spending(
    request: ApiRequest,
    month: str | None = None,
    first: Annotated[str | None, Query(alias="from")] = None,
    last: Annotated[str | None, Query(alias="to")] = None,
    by: Annotated[str, Query(description="`size`, `person`, or a label's name, like `label:team`.")] = "size",
) -> Any:
    """The range is chosen as for an export. It is compared with as many months, or else days, just before it."""
    wallet = visible_wallet(request.auth)
    trend = trend_of(wallet, find_period(wallet, month, first, last), by)
    changes = [change for each in trend.changes.values() for change in each]
    return {
        **vars(trend.period),
        "currency": settings.CURRENCY,
        "total": to_text(trend.total),
        "step": trend.step,
        "starts": [part.first for part in trend.parts],
        "series": [
            {"name": name, "total": to_text(sum(amounts)), "amounts": [*map(to_text, amounts)]}
            for name, amounts, _ in trend.shares
        ],
        "first_before": trend.earlier.first,
        "last_before": trend.earlier.last,
        "total_before": to_text(trend.total_before),
        "changes": [
            {"by": only.dimension, "key": only.key, "before": to_text(before), "now": to_text(now)}
            for only, before, now in changes
        ],
    }


@router.get("/billing/export", summary="Download usage as CSV, JSON or FOCUS")
def export(
    request: ApiRequest,
    format: Format = "csv",
    month: str | None = None,
    first: Annotated[str | None, Query(alias="from")] = None,
    last: Annotated[str | None, Query(alias="to")] = None,
    by: str = "",
    key: str = "",
) -> StreamingHttpResponse:
    """`from` and `to` are days, both included. They default to the first and last day of `month`, or of this month.

    `by` and `key` select the rows that make up one total, such as `by=label&key=team=web`.
    """
    return export_for(request.auth, format, month, first, last, by=by, key=key)


@router.get("/billing/statements", response=StatementList, summary="List the closed statements, newest first")
def list_statements(request: ApiRequest) -> Any:
    closed = visible_wallet(request.auth).statements.order_by("-month")
    return {"statements": [_statement(load_statement(statement)) for statement in closed]}


@router.get("/billing/statements/{month}", response=StatementSchema, summary="Show a month's statement")
def show_statement(request: ApiRequest, month: str) -> Any:
    wallet = visible_wallet(request.auth)
    return _statement(statement_for(wallet, find_month(wallet, month)))


def _cents(cents: int) -> str:
    return to_text(cents * NANOS_PER_CENT)


def _statement(statement: MonthlyStatement) -> dict[str, Any]:
    return {
        "month": f"{statement.month:%Y-%m}",
        "currency": settings.CURRENCY,
        "closed_at": statement.closed_at,
        "opening": _cents(to_cents(statement.opening)),
        "lines": [
            {**vars(line), "amount": _cents(line.cents), "exact": to_text(line.nanos)}
            for line in statement.lines
        ],
        "rounding": _cents(statement.rounding_cents),
        "closing": _cents(to_cents(statement.closing)),
        "charged": to_text(statement.charged),
    }
