"""Sets and removes the monthly budget."""

from decimal import Decimal

from django.db import transaction

from billing.alerts import raise_alerts, shortages_of
from billing.metering.holds import fit_holds_to_caps
from billing.money import to_nanos
from billing.wallets import lock_wallet
from common.notifications import notify_pages
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


@transaction.atomic
def set_budget(*, actor: Actor, amount: Decimal | None) -> None:
    """None removes it. Reservations that no longer fit in it shrink."""
    actor.require(Ability.MANAGE_MONEY)
    wallet = lock_wallet(actor.workspace.id)
    wallet.monthly_budget = None if amount is None else to_nanos(amount)
    wallet.save(update_fields=["monthly_budget"])
    fit_holds_to_caps(wallet.pk)
    raise_alerts([wallet], shortages_of(wallet))
    audit(actor, "budget.set", actor.workspace, amount=None if amount is None else str(amount))
    notify_pages(wallet.pk)
