"""The budgets of labels and people that an actor may see, with what has been spent under each."""

from billing.access import visible_wallet
from billing.spending import BudgetUse, budget_uses
from workspaces.auth.actors import Actor


def visible_budgets(actor: Actor) -> list[BudgetUse]:
    return budget_uses(visible_wallet(actor))
