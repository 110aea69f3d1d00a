"""The Billing page's first tab."""

from django.conf import settings
from django.http import HttpResponse

from billing import clock
from billing.access import find_month, month_context, visible_wallet
from billing.budgets.forms import BudgetForm
from billing.credit.forecast import credit_forecast
from billing.models import Total
from billing.months import month_of, previous_month
from billing.payments import actions
from billing.payments.forms import TopUpForm
from billing.prices.lists import minutes_of
from billing.reports.forms import OverviewForm
from billing.reports.usage import BREAKDOWNS, Month
from billing.spending import spent_in
from common.names import as_id
from workspaces.models import User
from workspaces.web.forms import query_values
from workspaces.web.pages import PageRequest, render_page, workspace_page

SHOWN_TOTALS = 5


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet, forecast = visible_wallet(request.actor), credit_forecast(request.actor)
    query = query_values(request, OverviewForm)
    report = Month.of(wallet, find_month(wallet, query["month"]))
    month_before = previous_month(report.month)
    context = {
        **month_context(wallet, report.month),
        "tab": "overview",
        "wallet": wallet,
        "budget_form": BudgetForm(wallet=wallet),
        "forecast": forecast,
        "minutes": minutes_of(forecast.balance.allowance),
        "report": report,
        "peak": max(report.by_day.values()),
        "month_before": month_before,
        "spent_before": spent_in(wallet, month_before),
        "breakdowns": _breakdowns(report),
        "spent_this_month": spent_in(wallet, month_of(clock.now())),
        "takes_payments": not actions.why_no_top_up(wallet.workspace),
        "top_up_form": TopUpForm(),
        "contact": settings.BILLING_CONTACT
        or ", ".join(User.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True)[:3]),
        "payment": wallet.payments.filter(id=paid).first() if (paid := as_id(query["paid"])) else None,
    }
    return render_page(request, "billing/reports/overview.html", context)


def _breakdowns(report: Month) -> dict[str, list[Total]]:
    """A breakdown that would only repeat the month's total is left out."""
    found = {name: list(report.totals(name)[:SHOWN_TOTALS]) for name in BREAKDOWNS}
    if [total.key for total in found["label"]] == [""]:
        del found["label"]
    if [total.key for total in found["meter"]] == ["compute"]:
        del found["meter"]
    return {name: totals for name, totals in found.items() if totals}
