"""The Billing tabs that hold the rows behind each figure."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, get_args

from django.core.paginator import Paginator
from django.db.models import Q, Sum
from django.http import HttpResponse, StreamingHttpResponse

from billing import clock
from billing.access import find_month, visible_wallet
from billing.models import Account, Posting
from billing.months import month_of, next_month
from billing.prices.lists import lists_from_now, prices_in
from billing.reports.exports import Format, export_for
from billing.reports.overview import month_context
from billing.reports.usage import BREAKDOWNS, Month, Selection, usage_behind
from billing.statements import closes_at, sheet_of, stored_sheet
from common.errors import Refusal, quoted, refuse_unknown
from common.paging import page_of
from workspaces.web.pages import PageRequest, render_page, workspace_page

PAGE_ROWS = 50


@workspace_page
def usage(request: PageRequest) -> HttpResponse:
    refuse_unknown(request.GET, ("month", "by", "key", "cursor"), "parameter")
    wallet = visible_wallet(request.actor)
    report = Month.of(wallet, find_month(wallet, request.GET.get("month")))
    only = Selection.find(wallet, request.GET.get("by", ""), request.GET.get("key", ""))
    context = {
        **month_context(wallet, report.month),
        "tab": "usage",
        "page": page_of(usage_behind(wallet, report.month, only), request.GET.get("cursor"), PAGE_ROWS),
        "report": report,
        "only": only,
        "total": report.totals(only.dimension).filter(key=only.key).first() if only.dimension else None,
        "last_day": next_month(report.month) - timedelta(days=1),
    }
    return render_page(request, "billing/reports/usage.html", context)


@workspace_page
def totals(request: PageRequest) -> HttpResponse:
    refuse_unknown(request.GET, ("month", "by", "page"), "parameter")
    wallet = visible_wallet(request.actor)
    report = Month.of(wallet, find_month(wallet, request.GET.get("month")))
    by = _chosen(request, "by", BREAKDOWNS) or BREAKDOWNS[0]
    page = Paginator(report.totals(by), PAGE_ROWS).get_page(request.GET.get("page"))
    context = {
        **month_context(wallet, report.month),
        "tab": "usage",
        "report": report,
        "by": by,
        "page": page,
        "breakdowns": BREAKDOWNS,
    }
    return render_page(request, "billing/reports/totals.html", context)


@workspace_page
def export(request: PageRequest) -> StreamingHttpResponse:
    refuse_unknown(request.GET, ("format", "month", "from", "to", "by", "key"), "parameter")
    chosen: Any = _chosen(request, "format", get_args(Format)) or "csv"
    days = (request.GET.get(name) for name in ("month", "from", "to"))
    return export_for(
        request.actor, chosen, *days, by=request.GET.get("by", ""), key=request.GET.get("key", "")
    )


@workspace_page
def credit(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    live = wallet.accounts.filter(kind__in=[Account.Kind.CREDIT, Account.Kind.HELD], balance__gt=0)
    grants = wallet.grants.filter(accounts__in=live).annotate(
        left=Sum("accounts__balance"),
        reserved=Sum("accounts__balance", filter=Q(accounts__kind=Account.Kind.HELD), default=0),
    )
    holds = wallet.holds.filter(closed_at=None).annotate(reserved=Sum("accounts__balance", default=0))
    context = {
        "tab": "credit",
        "grants": grants.order_by("kind", "expires_at", "pk"),
        "holds": holds.order_by("created_at"),
    }
    return render_page(request, "billing/credit/credit.html", context)


@workspace_page
def ledger(request: PageRequest) -> HttpResponse:
    refuse_unknown(request.GET, ("month", "kind", "cursor"), "parameter")
    wallet = visible_wallet(request.actor)
    month = find_month(wallet, request.GET.get("month"))
    postings = wallet.postings.filter(month=month).prefetch_related("entries__account")
    if kind := _chosen(request, "kind", Posting.Kind.values):
        postings = postings.filter(kind=kind)

    page = page_of(postings, request.GET.get("cursor"), PAGE_ROWS)
    context = {
        **month_context(wallet, month),
        "tab": "ledger",
        "page": page,
        "kinds": Posting.Kind.values,
        "kind": kind,
    }
    return render_page(request, "billing/credit/ledger.html", context)


@workspace_page
def statements(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    open_months = sorted({wallet.open_month, month_of(clock.now())}, reverse=True)
    sheets = [
        *(sheet_of(wallet, month) for month in open_months),
        *map(stored_sheet, wallet.statements.order_by("-month")),
    ]
    return render_page(request, "billing/reports/statements.html", {"tab": "statements", "sheets": sheets})


@workspace_page
def statement(request: PageRequest, month: str) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    sheet = sheet_of(wallet, find_month(wallet, month))
    return render_page(
        request,
        "billing/reports/statement.html",
        {"tab": "statements", "sheet": sheet, "closes_at": closes_at(sheet.month)},
    )


@workspace_page
def prices(request: PageRequest) -> HttpResponse:
    visible_wallet(request.actor)
    context = {
        "tab": "prices",
        "lists": [(price_list, prices_in(price_list).values()) for price_list in lists_from_now()],
    }
    return render_page(request, "billing/prices/prices.html", context)


def _chosen(request: PageRequest, name: str, choices: Sequence[str]) -> str:
    """Empty if the address names none."""
    if (value := request.GET.get(name, "")) and value not in choices:
        raise Refusal("invalid", f"`{name}` is one of {', '.join(choices)}, and not {quoted(value)}.")
    return value
