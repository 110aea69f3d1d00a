"""The routes that list and set monthly budgets."""

from typing import Any

from ninja import Router, Schema
from pydantic import Field

from billing.budgets.access import visible_budgets
from billing.budgets.actions import set_budget
from billing.credit.api import BalanceSchema, show_balance
from billing.money import to_text
from common.amounts import DecimalText, parse_amount
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Billing"])


class NewBudget(Body):
    """Without `label` or `person`, it is the budget of the whole workspace."""

    amount: str | None
    label: str | None = Field(None, description="Like `team=web`.")
    person: str | None = Field(None, description="An email address.")


class BudgetSchema(Schema):
    label: str | None
    person: str | None
    amount: DecimalText
    spent: DecimalText = Field(description="In this month.")


class BudgetList(Schema):
    budgets: list[BudgetSchema]


@router.put("/billing/budget", response=BalanceSchema, summary="Set a monthly budget, or remove it with null")
def change_budget(request: ApiRequest, payload: NewBudget) -> Any:
    amount = None if payload.amount is None else parse_amount(payload.amount)
    set_budget(actor=request.auth, amount=amount, label=payload.label, person=payload.person)
    return show_balance(request)


@router.get("/billing/budgets", response=BudgetList, summary="List the budgets of labels and people")
def list_budgets(request: ApiRequest) -> Any:
    return {
        "budgets": [
            {"label": None, "person": None, budget.kind: budget.key}
            | {"amount": to_text(budget.amount), "spent": to_text(spent)}
            for budget, spent in visible_budgets(request.auth)
        ]
    }
