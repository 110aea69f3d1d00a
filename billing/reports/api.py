"""The billing routes of the API."""

from datetime import datetime
from typing import Annotated, Any, Literal

from django.conf import settings
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from billing import clock
from billing.access import find_month, visible_wallet
from billing.alerts import standing_alerts
from billing.credit.actions import set_budget
from billing.ledger.grants import current_balance
from billing.money import NANOS_PER_CENT, to_cents, to_text
from billing.payments import actions
from billing.prices.lists import current_prices, minutes_of, price_list_at
from billing.reports.exports import Format, export_for
from billing.reports.usage import BREAKDOWNS, Month
from billing.statements import Sheet, sheet_of, stored_sheet
from common.amounts import parse_amount
from common.paging import DEFAULT_LIMIT, page_of
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import creates

router = Router(tags=["Billing"])


class BalanceDocument(Schema):
    currency: str
    allowance: str
    prepaid: str
    reserved: str
    available: str
    arrears: str
    allowance_minutes: int
    monthly_budget: str | None
    alerts: list[str]


class TotalDocument(Schema):
    key: str
    name: str
    seconds: int
    amount: str


class MeterTotalDocument(TotalDocument):
    quantity: str = Field(description="GB-months of storage, or GB of reads or writes.")


class UsageDocument(Schema):
    month: str
    currency: str
    total: str
    seconds: int
    forecast: str | None
    by_day: dict[str, str]
    by_meter: list[MeterTotalDocument]
    by_sandbox: list[TotalDocument]
    by_size: list[TotalDocument]
    by_person: list[TotalDocument]
    by_label: list[TotalDocument]


class LineDocument(Schema):
    section: Literal["credit", "usage", "adjustment", "expiry"]
    description: str
    seconds: int | None
    amount: str
    exact: str


class StatementDocument(Schema):
    """Amounts are in cents, and add up. `exact` and `charged` are not rounded."""

    month: str
    currency: str
    closed_at: datetime | None
    opening: str
    lines: list[LineDocument]
    rounding: str
    closing: str
    charged: str


class StatementList(Schema):
    statements: list[StatementDocument]


class PostingDocument(Schema):
    id: int
    created_at: datetime
    month: str
    kind: str
    description: str
    author: str
    amount: str = Field(description="How much it moves. It is never negative.")
    change: str = Field(description="What it adds to the workspace's credit, or takes from it if negative.")
    entries: list[dict[str, str]]


class PostingList(Schema):
    postings: list[PostingDocument]
    next_cursor: str | None


class PriceDocument(Schema):
    size: str
    multiplier: str
    price_per_hour: str
    minimum_seconds: int
    increment_seconds: int
    persistent_increment_seconds: int


class RateDocument(Schema):
    meter: str
    unit: str
    price: str
    included: int = Field(description="Units that are free each month.")


class PriceList(Schema):
    prices: list[PriceDocument]
    meters: list[RateDocument]


class Budget(Body):
    amount: str | None


class TopUp(Body):
    amount: str


class Checkout(Schema):
    url: str


@router.get("/billing/balance", response=BalanceDocument, summary="Show the workspace's credit")
def show_balance(request: ApiRequest) -> Any:
    wallet = visible_wallet(request.auth, Ability.SEE_MONEY)
    balance = current_balance(wallet)
    return {
        "currency": settings.CURRENCY,
        **{
            name: to_text(getattr(balance, name))
            for name in ("allowance", "prepaid", "reserved", "available", "arrears")
        },
        "allowance_minutes": minutes_of(balance.allowance),
        "monthly_budget": None if wallet.monthly_budget is None else to_text(wallet.monthly_budget),
        "alerts": standing_alerts(wallet, balance),
    }


@router.get("/billing/usage", response=UsageDocument, summary="Show a month's usage")
def show_usage(
    request: ApiRequest,
    month: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Any:
    """Each breakdown has its `limit` dearest entries. The export has everything."""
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
    """`from` and `to` are days, both included. Whichever is left out is that of `month`, or of this month.

    `by` and `key` keep only the rows behind one total, such as `by=label&key=team=web`.
    """
    return export_for(request.auth, format, month, first, last, by=by, key=key)


@router.get("/billing/statements", response=StatementList, summary="List the closed statements, newest first")
def list_statements(request: ApiRequest) -> Any:
    closed = visible_wallet(request.auth).statements.order_by("-month")
    return {"statements": [_statement(stored_sheet(statement)) for statement in closed]}


@router.get("/billing/statements/{month}", response=StatementDocument, summary="Show a month's statement")
def show_statement(request: ApiRequest, month: str) -> Any:
    wallet = visible_wallet(request.auth)
    return _statement(sheet_of(wallet, find_month(wallet, month)))


@router.get("/billing/ledger", response=PostingList, summary="List the ledger's postings, newest first")
def list_postings(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> Any:
    page = page_of(visible_wallet(request.auth).postings.prefetch_related("entries__account"), cursor, limit)
    postings = [
        {
            **vars(posting),
            "month": f"{posting.month:%Y-%m}",
            "amount": to_text(posting.amount),
            "change": to_text(posting.change),
            "entries": [
                {"account": entry.account.kind, "amount": to_text(entry.amount)}
                for entry in posting.entries.all()
            ],
        }
        for posting in page.rows
    ]
    return {"postings": postings, "next_cursor": page.next_cursor}


@router.get("/billing/prices", response=PriceList, summary="List the prices in force")
def list_prices(request: ApiRequest) -> Any:
    request.auth.require(Ability.SEE_MONEY)
    prices = [
        {
            "size": p.size,
            "multiplier": f"{p.multiplier.normalize():f}",
            "price_per_hour": to_text(p.tariff.nanos_per_hour),
            "persistent_increment_seconds": p.persistent_increment_seconds,
            **vars(p.tariff),
        }
        for p in current_prices().values()
    ]
    meters = [
        {
            "meter": rate.meter,
            "unit": rate.meter.unit,
            "price": to_text(rate.nanos),
            "included": rate.included,
        }
        for rate in price_list_at(clock.now()).rates
    ]
    return {"prices": prices, "meters": meters}


@router.put(
    "/billing/budget", response=BalanceDocument, summary="Set the monthly budget, or remove it with null"
)
def change_budget(request: ApiRequest, payload: Budget) -> Any:
    set_budget(actor=request.auth, amount=None if payload.amount is None else parse_amount(payload.amount))
    return show_balance(request)


@router.post("/billing/top-ups", response={201: Checkout}, summary="Open a Stripe Checkout page")
@creates
def top_up(request: ApiRequest, payload: TopUp, key: IdempotencyKey = "") -> Checkout:
    return Checkout(url=actions.begin_top_up(actor=request.auth, amount=parse_amount(payload.amount)))


@router.post("/billing/stripe", auth=None, include_in_schema=False)
def receive_stripe_event(request: HttpRequest) -> Any:
    actions.receive_event(request.body, request.headers.get("Stripe-Signature", ""))
    return {}


def _cents(cents: int) -> str:
    return to_text(cents * NANOS_PER_CENT)


def _statement(sheet: Sheet) -> dict[str, Any]:
    return {
        "month": f"{sheet.month:%Y-%m}",
        "currency": settings.CURRENCY,
        "closed_at": sheet.closed_at,
        "opening": _cents(to_cents(sheet.opening)),
        "lines": [
            {**vars(line), "amount": _cents(line.cents), "exact": to_text(line.nanos)} for line in sheet.lines
        ],
        "rounding": _cents(sheet.rounding_cents),
        "closing": _cents(to_cents(sheet.closing)),
        "charged": to_text(sheet.charged),
    }
