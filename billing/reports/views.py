"""The Usage and Statements tabs, and exports."""

from datetime import date, timedelta

from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from billing import clock
from billing.access import find_month, month_context, visible_wallet
from billing.months import month_of, next_month
from billing.reports.exports import export_for
from billing.reports.forms import ExportForm, TotalsForm
from billing.reports.usage import BREAKDOWNS, Month, Selection, rounding_rows, usage_behind
from billing.statements import closes_at, load_statement, statement_for
from workspaces.auth.roles import Ability
from workspaces.web.forms import queried, query_values, valid_query
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page

PAGE_ROWS = 50


@workspace_page
def usage(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    form = queried(request, ExportForm)
    if any(field.errors for field in form.hidden_fields()):
        # Only a link can have set these, so there is no field to show the error at.
        valid_query(request, ExportForm)
    query = form.cleaned_data
    if form.is_valid() and query["format"]:
        # The browser downloads this, and stays on the page.
        parameters = {name: value for name, value in query.items() if value}
        return redirect(reverse("export", args=[wallet.workspace.name], query=parameters))

    report = Month.of(wallet, find_month(wallet, query.get("month")))
    only = Selection.find(wallet, query.get("by", ""), query.get("key", ""))
    page = paged(request, usage_behind(wallet, report.month, only), by="started_at")
    context = {
        **month_context(wallet, report.month),
        "tab": "usage",
        "page": page,
        "rounding_rows": rounding_rows(page.rows),
        "report": report,
        "only": only,
        "title": only.title(wallet),
        "total": report.totals(only.dimension).filter(key=only.key).first() if only.dimension else None,
        "form": form if form.errors else _export_form(report.month, only),
    }
    return render_page(request, "billing/reports/usage.html", context)


def _export_form(month: date, only: Selection) -> ExportForm:
    days = {"from": month, "to": next_month(month) - timedelta(days=1)}
    return ExportForm(initial={"month": f"{month:%Y-%m}", "by": only.dimension, "key": only.key, **days})


@workspace_page
def totals(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    query = query_values(request, TotalsForm)
    report = Month.of(wallet, find_month(wallet, query["month"]))
    by = query["by"] or BREAKDOWNS[0]
    page = Paginator(report.totals(by), PAGE_ROWS).get_page(query["page"])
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
    request.actor.require(Ability.SEE_USAGE)
    query = query_values(request, ExportForm)
    days = (query[name] for name in ("month", "from", "to"))
    return export_for(request.actor, query["format"] or "csv", *days, by=query["by"], key=query["key"])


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
