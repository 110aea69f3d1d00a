"""The Billing page's first tab, and its two forms."""

from datetime import date
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock, payments
from billing.access import find_month, visible_wallet
from billing.actions import set_budget
from billing.budgets import spent_in
from billing.models import Total, Wallet
from billing.months import month_of, next_month, previous_month
from billing.pricing.prices import minutes_of
from billing.reports.outlook import outlook_of
from billing.reports.usage import BREAKDOWNS, Month
from common.amounts import parse_amount
from common.names import as_id
from workspaces.models import User
from workspaces.pages.frame import PageRequest, go_to, render_page, stay, workspace_page

SHOWN_TOTALS = 5


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet, outlook = visible_wallet(request.actor), outlook_of(request.actor)
    report = Month.of(wallet, find_month(wallet, request.GET.get("month")))
    month_before = previous_month(report.month)
    context = {
        **month_context(wallet, report.month),
        "tab": "overview",
        "wallet": wallet,
        "outlook": outlook,
        "minutes": minutes_of(outlook.balance.allowance),
        "report": report,
        "peak": max(report.by_day.values()),
        "month_before": month_before,
        "spent_before": spent_in(wallet, month_before),
        "breakdowns": _breakdowns(report),
        "spent_this_month": spent_in(wallet, month_of(clock.now())),
        "takes_payments": not payments.why_no_top_up(wallet.workspace),
        "contact": settings.BILLING_CONTACT
        or ", ".join(User.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True)[:3]),
        "payment": wallet.payments.filter(id=paid).first()
        if (paid := as_id(request.GET.get("paid", "")))
        else None,
    }
    return render_page(request, "billing/overview.html", context)


@require_POST
@workspace_page
def change_budget(request: PageRequest) -> HttpResponse:
    text = request.POST.get("amount", "").strip()
    set_budget(actor=request.actor, amount=parse_amount(text) if text else None)
    messages.success(request, "The budget is set." if text else "The budget is removed.")
    return stay(request, "billing", request.actor.workspace.name)


@require_POST
@workspace_page
def top_up(request: PageRequest) -> HttpResponse:
    return go_to(
        request,
        payments.begin_top_up(actor=request.actor, amount=parse_amount(request.POST.get("amount", ""))),
    )


def _breakdowns(report: Month) -> dict[str, list[Total]]:
    """One that would only repeat the month's total is left out."""
    found = {name: list(report.totals(name)[:SHOWN_TOTALS]) for name in BREAKDOWNS}
    if [total.key for total in found["label"]] == [""]:
        del found["label"]
    if [total.key for total in found["meter"]] == ["compute"]:
        del found["meter"]
    return {name: totals for name, totals in found.items() if totals}


def month_context(wallet: Wallet, month: date) -> dict[str, Any]:
    return {
        "month": month,
        "earlier": previous_month(month) if month > month_of(wallet.workspace.created_at) else None,
        "later": next_month(month) if month < month_of(clock.now()) else None,
    }
