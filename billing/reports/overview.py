"""The Billing page's first tab."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse

from billing import clock
from billing.access import find_period, month_context, visible_wallet
from billing.budgets.forms import BudgetForm
from billing.credit.forecast import credit_forecast
from billing.models import Total
from billing.money import display
from billing.months import month_of
from billing.payments import actions
from billing.payments.forms import TopUpForm
from billing.prices.lists import current_prices, minutes_of, retired_sizes
from billing.reports.forms import OverviewForm
from billing.reports.trends import Trend, trend_of
from billing.reports.usage import BREAKDOWNS, Month, usage_address
from billing.spending import spent_in
from billing.spending_alerts import current_spending_alerts
from common.charts import Bar, Chart, Series
from common.names import as_id
from workspaces.models import User, Workspace
from workspaces.web.forms import queried, require_valid
from workspaces.web.pages import PageRequest, render_page, workspace_page

SHOWN_TOTALS = 5


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet, forecast = visible_wallet(request.actor), credit_forecast(request.actor)
    form = queried(request, OverviewForm)
    require_valid(form, "month", "paid", "by")
    query = form.cleaned_data
    period = find_period(wallet, query["month"], *form.days)
    trend, retired = trend_of(wallet, period, query["by"] or "size"), retired_sizes()
    context: dict[str, Any] = {
        "tab": "overview",
        "wallet": wallet,
        "forecast": forecast,
        "spending_alerts": current_spending_alerts(wallet),
        "minutes": minutes_of(forecast.balance.allowance),
        "form": (form if form.errors else OverviewForm.showing(period, trend.by)).offering(trend),
        "period": period,
        "trend": trend,
        "chart": _chart(wallet.workspace, trend),
        "prices": [price for size, price in current_prices().items() if size not in retired],
        "budget_form": BudgetForm(wallet=wallet),
        "spent_this_month": spent_in(wallet, month_of(clock.now())),
        "takes_payments": not actions.why_no_top_up(wallet.workspace),
        "top_up_form": TopUpForm(),
        "contact": settings.BILLING_CONTACT
        or ", ".join(User.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True)[:3]),
        "payment": wallet.payments.filter(id=paid).first() if (paid := as_id(query["paid"])) else None,
    }
    if period.is_one_month:
        report = Month.of(wallet, period.first)
        context |= {
            **month_context(wallet, period.first),
            "report": report,
            "breakdowns": _breakdowns(report),
        }
    return render_page(request, "billing/reports/overview.html", context)


def _chart(workspace: Workspace, trend: Trend) -> Chart:
    series = [
        Series(
            share.name,
            display(sum(share.amounts)),
            usage_address(workspace, trend.period, share.selection) if share.selection else "",
            is_remainder=bool(share.selection and share.selection.remainder_title),
        )
        for share in trend.shares
    ]
    label = "%b %Y" if trend.step == "month" else "%-d %b"
    bars = [
        Bar(
            f"{part.first:{label}}",
            str(part),
            [share.amounts[n] for share in trend.shares],
            usage_address(workspace, part),
        )
        for n, part in enumerate(trend.parts)
    ]
    caption = f"{settings.CURRENCY} a {trend.step}, in UTC"
    return Chart(caption, series, bars, lambda nanos: display(round(nanos)), least_step=100_000)


def _breakdowns(report: Month) -> dict[str, list[Total]]:
    """A breakdown that would only repeat the month's total is left out."""
    found = {name: list(report.totals(name)[:SHOWN_TOTALS]) for name in BREAKDOWNS}
    if [total.key for total in found["label"]] == [""]:
        del found["label"]
    if [total.key for total in found["meter"]] == ["compute"]:
        del found["meter"]
    return {name: totals for name, totals in found.items() if totals}
