"""Sets and removes the monthly budgets of a workspace, its labels and its people."""

from decimal import Decimal

from django.db import transaction

from billing.alerts import raise_alerts, shortages_of
from billing.metering.holds import fit_holds_to_caps
from billing.models import Budget, Total, Wallet
from billing.money import to_nanos
from billing.wallets import lock_wallet
from common.errors import ApiError, quoted
from common.labels import parse_label
from common.notifications import notify_pages
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.members.emails import clean_email

MAX_BUDGETS = 1000


@transaction.atomic
def set_budget(
    *, actor: Actor, amount: Decimal | None, label: str | None = None, person: str | None = None
) -> None:
    """Without a label or a person, it is the workspace's. None removes it. Reservations that do not fit shrink."""
    actor.require(Ability.MANAGE_MONEY)
    if label is not None and person is not None:
        raise ApiError("invalid", "A budget is for a label or for a person, and not for both.")

    wallet, nanos = lock_wallet(actor.workspace.id), None if amount is None else to_nanos(amount)
    whose = {}
    if label is not None:
        whose["label"] = "=".join(parse_label(label))
    elif person is not None:
        whose["person"] = _known_person(wallet, person)

    for kind, key in whose.items():
        save_budget(wallet, Budget.Kind(kind), key, nanos)
    if not whose:
        wallet.monthly_budget = nanos
        wallet.save(update_fields=["monthly_budget"])
        fit_holds_to_caps(wallet.pk)
        raise_alerts([wallet], shortages_of(wallet))
    audit(actor, "budget.set", actor.workspace, amount=None if amount is None else str(amount), **whose)
    notify_pages(wallet.pk)


def save_budget(wallet: Wallet, kind: Budget.Kind, key: str, nanos: int | None) -> None:
    """The caller has checked the role, holds the wallet's lock, and writes the audit row."""
    if nanos is None:
        wallet.budgets.filter(kind=kind, key=key).delete()
    else:
        _, is_new = wallet.budgets.update_or_create(kind=kind, key=key, defaults={"amount": nanos})
        if is_new and wallet.budgets.count() > MAX_BUDGETS:
            raise ApiError("conflict", f"A workspace has at most {MAX_BUDGETS:,} budgets and spend limits.")
    fit_holds_to_caps(wallet.pk)


def _known_person(wallet: Wallet, text: str) -> str:
    """Someone who has left may still have sandboxes that cost money, or a budget to remove."""
    email = clean_email(text)
    if not (
        wallet.workspace.memberships.filter(user__email=email).exists()
        or wallet.budgets.filter(key=email).exists()
        or Total.objects.filter(wallet=wallet, dimension=Total.Dimension.PERSON, key=email).exists()
    ):
        raise ApiError("invalid", f"{quoted(email)} is not in {wallet.workspace}.", field="person")
    return email
