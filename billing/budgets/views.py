"""Saves the budget form of the Billing page."""

from decimal import Decimal

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.budgets.actions import set_budget
from billing.budgets.forms import BudgetForm
from billing.money import display, to_text
from billing.wallets import lock_wallet
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, workspace_page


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
            edits = submitted(request, BudgetForm, initial={"amount": wallet.monthly_budget}).edits()
        for nanos in edits.values():
            set_budget(actor=actor, amount=None if nanos is None else Decimal(to_text(nanos)))

    budget = edits.get("amount", wallet.monthly_budget)
    messages.success(
        request, "There is no budget." if budget is None else f"The budget is {display(budget)}."
    )
    return go_to(request, "billing", actor.workspace.name)
