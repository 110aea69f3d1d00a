"""The budgets of labels and people that an actor may see, with what has been spent under each."""

from typing import NamedTuple

from billing.access import visible_wallet
from billing.models import Budget, Shortage
from billing.spending import Cap, spending_under
from workspaces.auth.actors import Actor


class BudgetUse(NamedTuple):
    budget: Budget
    spent: int


def visible_budgets(actor: Actor) -> list[BudgetUse]:
    rows = visible_wallet(actor).budgets.exclude(kind=Budget.Kind.LIMIT).order_by("kind", "key")
    budgets = {Cap(Shortage(row.kind), row.wallet_id, row.key): row for row in rows}
    return [BudgetUse(budgets[cap], spent) for cap, spent in spending_under(budgets).items()]
