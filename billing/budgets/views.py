"""The Budgets tab, and the workspace's budget on the Billing page."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.access import visible_wallet
from billing.budgets.access import visible_budgets
from billing.budgets.actions import set_budget
from billing.budgets.forms import BudgetForm, ChangeBudgetForm, NewBudgetForm, WhoseBudgetForm
from billing.money import display, to_decimal
from billing.months import month_of
from billing.spending import spent_in
from billing.wallets import lock_wallet
from common.errors import ApiError
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    """A link can name the label or the person, which fills in the form."""
    if request.method == "POST":
        return _add(request)

    wallet, whose = visible_wallet(request.actor), query_values(request, WhoseBudgetForm)
    context = {
        "tab": "budgets",
        "wallet": wallet,
        "spent_this_month": spent_in(wallet, month_of(clock.now())),
        "rows": [(*use, ChangeBudgetForm(budget=use.budget)) for use in visible_budgets(request.actor)],
        "budget_form": BudgetForm(wallet=wallet),
        "form": NewBudgetForm(initial={"kind": "person" if whose["person"] else "label", **whose}),
    }
    return render_page(request, "billing/budgets/budgets.html", context)


@require_POST
@workspace_page
def change_budget(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_MONEY)
    whose = submitted(request, WhoseBudgetForm).cleaned_data
    with transaction.atomic():
        wallet = lock_wallet(actor.workspace.id)
        if not (key := whose["label"] or whose["person"]):
            form, stored = submitted(request, BudgetForm, wallet=wallet), wallet.monthly_budget
        elif budget := wallet.budgets.filter(kind="label" if whose["label"] else "person", key=key).first():
            form, stored = submitted(request, ChangeBudgetForm, budget=budget), budget.amount  # type: ignore[assignment]
        else:
            raise ApiError("not_found", f"The budget for {key} has been removed. Add it again.")
        if "amount" in (edits := form.edits()):
            set_budget(actor=actor, amount=to_decimal(edits["amount"]), **whose)
    return _saved(request, key, edits.get("amount", stored))


@require_POST
@workspace_page
def remove_budget(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.MANAGE_MONEY)
    whose = submitted(request, WhoseBudgetForm).cleaned_data
    set_budget(actor=request.actor, amount=None, **whose)
    return _saved(request, whose["label"] or whose["person"], None)


@transaction.atomic
def _add(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.MANAGE_MONEY)
    values = submitted(request, NewBudgetForm).cleaned_data
    kind, budgets = values["kind"], lock_wallet(request.actor.workspace.id).budgets
    count = budgets.count()
    set_budget(actor=request.actor, amount=to_decimal(values["amount"]), **{kind: values[kind]})
    if budgets.count() == count:
        raise ApiError(
            "conflict", f"{values[kind]} has a budget already. Change it in the table.", field=kind
        )
    return _saved(request, values[kind], values["amount"])


def _saved(request: PageRequest, key: str | None, nanos: int | None) -> HttpResponse:
    whose = f" for {key}" if key else ""
    messages.success(
        request, f"There is no budget{whose}." if nanos is None else f"The budget{whose} is {display(nanos)}."
    )
    return stay(request, "budgets" if key else "billing", request.actor.workspace.name)
