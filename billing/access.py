"""Access checks for billing. Pages and the API reach a workspace's wallet only through these functions."""

from datetime import date
from typing import Any

from billing import clock
from billing.ledger.grants import Balance, current_balance
from billing.models import Wallet
from billing.months import month_of, next_month, parse_month, previous_month
from billing.periods import Period
from billing.wallets import current_wallet
from common.errors import ApiError
from common.quantities import parse_day
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def visible_wallet(actor: Actor, ability: Ability = Ability.SEE_USAGE) -> Wallet:
    """Returns the actor's wallet. A caller that shows only the balance passes `SEE_MONEY`."""
    actor.require(ability)
    wallet = current_wallet(actor.workspace.id)
    wallet.workspace = actor.workspace
    return wallet


def visible_balance(actor: Actor) -> Balance:
    return current_balance(visible_wallet(actor, Ability.SEE_MONEY))


def find_month(wallet: Wallet, text: str | None) -> date:
    """Returns the month that `text` names, or the current month if `text` is empty."""
    first, last = month_of(wallet.workspace.created_at), month_of(clock.now())
    month = parse_month(text) if text else last
    if not first <= month <= last:
        raise ApiError("not_found", f"{wallet.workspace} has months from {first:%Y-%m} to {last:%Y-%m}.")
    return month


def find_period(wallet: Wallet, month: str | None, first: str | None, last: str | None) -> Period:
    """A missing day is the first or the last day of `month`."""
    whole = Period.of_month(find_month(wallet, month))
    return Period(parse_day(first) if first else whole.first, parse_day(last) if last else whole.last)


def month_context(wallet: Wallet, month: date) -> dict[str, Any]:
    return {
        "month": month,
        "earlier": previous_month(month) if month > month_of(wallet.workspace.created_at) else None,
        "later": next_month(month) if month < month_of(clock.now()) else None,
    }
