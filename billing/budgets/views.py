"""Sets and removes the budget from the Billing page."""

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
from workspaces.web.pages import PageRequest, stay, workspace_page


@require_POST
@workspace_page
def change_budget(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_MONEY)
    with transaction.atomic():
        form = submitted(request, BudgetForm, wallet=(wallet := lock_wallet(actor.workspace.id)))
        edits = form.edits()
        if "amount" in edits:
            set_budget(actor=actor, amount=Decimal(to_text(edits["amount"])))

    budget = edits.get("amount", wallet.monthly_budget)
    messages.success(
        request, "There is no budget." if budget is None else f"The budget is {display(budget)}."
    )
    return stay(request, "billing", actor.workspace.name)


@require_POST
@workspace_page
def remove_budget(request: PageRequest) -> HttpResponse:
    set_budget(actor=request.actor, amount=None)
    messages.success(request, "There is no budget.")
    return stay(request, "billing", request.actor.workspace.name)
