"""The Billing page's first tab, and its two forms."""

from datetime import date
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.views.decorators.http import require_POST

from billing import clock
from billing.access import find_month, visible_wallet
from billing.credit.actions import set_budget
from billing.credit.forecast import outlook_of
from billing.fields import AmountField
from billing.models import Total, Wallet
from billing.money import display, to_text
from billing.months import month_of, next_month, previous_month
from billing.payments import actions
from billing.payments.card_amounts import least_top_up
from billing.prices.lists import minutes_of
from billing.reports.usage import BREAKDOWNS, Month
from billing.spending import spent_in
from billing.wallets import lock_wallet
from common.amounts import parse_amount
from common.forms import EditForm
from common.names import as_id
from workspaces.auth.roles import Ability
from workspaces.models import User
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page

SHOWN_TOTALS = 5
# Times the least that a top-up can be.
USUAL_TOP_UP = 25


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    wallet, outlook = visible_wallet(request.actor), outlook_of(request.actor)
    report = Month.of(wallet, find_month(wallet, request.GET.get("month")))
    month_before = previous_month(report.month)
    context = {
        **month_context(wallet, report.month),
        "tab": "overview",
        "wallet": wallet,
        "budget_form": _budget_form(None, wallet),
        "outlook": outlook,
        "minutes": minutes_of(outlook.balance.allowance),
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


@require_POST
@workspace_page
def change_budget(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_MONEY)
    with transaction.atomic():
        wallet = lock_wallet(actor.workspace.id)
        if "remove" in request.POST:
            edits = {"amount": None} if wallet.monthly_budget is not None else {}
        else:
            edits = _budget_form(request.POST, wallet).edits()
        for nanos in edits.values():
            set_budget(actor=actor, amount=None if nanos is None else Decimal(to_text(nanos)))

    budget = edits.get("amount", wallet.monthly_budget)
    messages.success(
        request, "There is no budget." if budget is None else f"The budget is {display(budget)}."
    )
    return go_to(request, "billing", actor.workspace.name)


@require_POST
@workspace_page
def top_up(request: PageRequest) -> HttpResponse:
    return go_to(
        request,
        actions.begin_top_up(actor=request.actor, amount=parse_amount(request.POST.get("amount", ""))),
    )


def _budget_form(data: QueryDict | None, wallet: Wallet) -> EditForm:
    field = AmountField(label="Monthly budget", error_messages={"required": "Give an amount."})
    field.widget.attrs |= {"class": "grow", "aria-label": field.label, "placeholder": "Amount"}
    return EditForm(data, {"amount": field}, {"amount": wallet.monthly_budget})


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
