"""The Usage and Statements tabs, and exports."""

from datetime import timedelta
from typing import Any, get_args

from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse

from billing import clock
from billing.access import find_month, month_context, visible_wallet
from billing.months import month_of, next_month
from billing.reports.exports import Format, export_for
from billing.reports.usage import BREAKDOWNS, Month, Selection, usage_behind
from billing.statements import closes_at, load_statement, statement_for
from common.errors import refuse_unknown
from workspaces.web.pages import PageRequest, paged, query_choice, render_page, workspace_page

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
        "page": paged(request, usage_behind(wallet, report.month, only)),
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
    by = query_choice(request, "by", BREAKDOWNS) or BREAKDOWNS[0]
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
    chosen: Any = query_choice(request, "format", get_args(Format)) or "csv"
    days = (request.GET.get(name) for name in ("month", "from", "to"))
    return export_for(
        request.actor, chosen, *days, by=request.GET.get("by", ""), key=request.GET.get("key", "")
    )


@workspace_page
def statements(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    open_months = sorted({wallet.open_month, month_of(clock.now())}, reverse=True)
    sheets = [
        *(statement_for(wallet, month) for month in open_months),
        *map(load_statement, wallet.statements.order_by("-month")),
    ]
    return render_page(request, "billing/reports/statements.html", {"tab": "statements", "sheets": sheets})


@workspace_page
def statement(request: PageRequest, month: str) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    sheet = statement_for(wallet, find_month(wallet, month))
    return render_page(
        request,
        "billing/reports/statement.html",
        {"tab": "statements", "sheet": sheet, "closes_at": closes_at(sheet.month)},
    )
