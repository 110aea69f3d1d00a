"""The route that sets the monthly budget."""

from typing import Any

from ninja import Router

from billing.budgets.actions import set_budget
from billing.credit.api import BalanceSchema, show_balance
from common.amounts import parse_amount
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Billing"])


class Budget(Body):
    amount: str | None


@router.put(
    "/billing/budget", response=BalanceSchema, summary="Set the monthly budget, or remove it with null"
)
def change_budget(request: ApiRequest, payload: Budget) -> Any:
    set_budget(actor=request.auth, amount=None if payload.amount is None else parse_amount(payload.amount))
    return show_balance(request)
