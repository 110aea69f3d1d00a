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
from billing.payments.card_amounts import least_top_up
from billing.prices.lists import minutes_of
from billing.reports.usage import BREAKDOWNS, Month
from billing.spending import spent_in
from common.names import as_id
from workspaces.models import User
from workspaces.web.pages import PageRequest, render_page, workspace_page

SHOWN_TOTALS = 5
# Times the least that a top-up can be.
USUAL_TOP_UP = 25


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet, forecast = visible_wallet(request.actor), credit_forecast(request.actor)
    report = Month.of(wallet, find_month(wallet, request.GET.get("month")))
    month_before = previous_month(report.month)
    context = {
        **month_context(wallet, report.month),
        "tab": "overview",
        "wallet": wallet,
        "budget_form": BudgetForm(initial={"amount": wallet.monthly_budget}),
        "forecast": forecast,
        "minutes": minutes_of(forecast.balance.allowance),
        "report": report,
        "peak": max(report.by_day.values()),
        "month_before": month_before,
        "spent_before": spent_in(wallet, month_before),
        "breakdowns": _breakdowns(report),
        "spent_this_month": spent_in(wallet, month_of(clock.now())),
        "takes_payments": not actions.why_no_top_up(wallet.workspace),
        "usual_top_up": USUAL_TOP_UP * least_top_up(),
        "contact": settings.BILLING_CONTACT
        or ", ".join(User.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True)[:3]),
        "payment": wallet.payments.filter(id=paid).first()
        if (paid := as_id(request.GET.get("paid", "")))
        else None,
    }
    return render_page(request, "billing/reports/overview.html", context)


def _breakdowns(report: Month) -> dict[str, list[Total]]:
    """One that would only repeat the month's total is left out."""
    found = {name: list(report.totals(name)[:SHOWN_TOTALS]) for name in BREAKDOWNS}
    if [total.key for total in found["label"]] == [""]:
        del found["label"]
    if [total.key for total in found["meter"]] == ["compute"]:
        del found["meter"]
    return {name: totals for name, totals in found.items() if totals}
