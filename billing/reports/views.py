"""The Usage and Statements tabs, and exports."""

from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from billing import clock
from billing.access import find_month, find_period, month_context, visible_wallet
from billing.documents.forms import CompanyForm
from billing.models import Company
from billing.months import month_of
from billing.reports.exports import export_for
from billing.reports.forms import ExportForm, TotalsForm
from billing.reports.usage import BREAKDOWNS, Month, Selection, rounding_rows, total_behind, usage_behind
from billing.statements import closes_at, load_statement, statement_for
from workspaces.auth.roles import Ability
from workspaces.web.forms import queried, query_values, require_valid
from workspaces.web.pages import PageRequest, paged, render_page, workspace_page

PAGE_ROWS = 50


@workspace_page
def usage(request: PageRequest) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    form = queried(request, ExportForm)
    require_valid(form, "month", "by", "key")
    query = form.cleaned_data
    if form.is_valid() and query["format"]:
        # The browser downloads this, and stays on the page.
        parameters = {name: value for name, value in query.items() if value}
        return redirect(reverse("export", args=[wallet.workspace.name], query=parameters))

    period, only = (
        find_period(wallet, query["month"], *form.days),
        Selection.find(wallet, query["by"], query["key"]),
    )
    page = paged(request, usage_behind(wallet, period, only), by="started_at")
    shown = {"from": period.first, "to": period.last, "by": only.dimension, "key": only.key}
    context = {
        **(month_context(wallet, period.first) if period.is_one_month else {}),
        "tab": "usage",
        "page": page,
        "rounding_rows": rounding_rows(page.rows),
        "period": period,
        "only": only,
        "title": only.title(wallet),
        "total": total_behind(wallet, period, only),
        "form": form if form.errors else ExportForm(initial=shown),
    }
    return render_page(request, "billing/reports/usage.html", context)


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
    company = Company.of(wallet)
    context = {
        "tab": "statements",
        "sheets": sheets,
        "company": company,
        "form": CompanyForm(company=company),
    }
    return render_page(request, "billing/reports/statements.html", context)


@workspace_page
def statement(request: PageRequest, month: str) -> HttpResponse:
    wallet = visible_wallet(request.actor)
    sheet = statement_for(wallet, find_month(wallet, month))
    return render_page(
        request,
        "billing/reports/statement.html",
        {"tab": "statements", "sheet": sheet, "closes_at": closes_at(sheet.month)},
    )
