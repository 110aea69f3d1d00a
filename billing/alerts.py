"""Warnings about credit and the budget. Each has a key that makes it happen once, until its cause changes."""

import logging
from collections.abc import Collection
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db.models import QuerySet
from django.urls import reverse

from billing import clock
from billing.budgets import spending_in
from billing.credit import Balance, current_balances
from billing.models import Alert, Shortage, Wallet
from billing.money import display, to_text
from billing.months import month_of
from workspaces.roles import ROLES_WITH, Ability
from workspaces.webhooks.events import emit

logger = logging.getLogger(__name__)

BUDGET_PERCENTAGES = (80, 50)
LOW_CREDIT_SHARE = 10

# By how an alert's key ends.
_EVENTS = {
    "low": "credit.low",
    "out": "credit.exhausted",
    "owing": "credit.exhausted",
    "100": "budget.reached",
}


def raise_alerts(wallets: Collection[Wallet], shortages: Collection[tuple[UUID, str]] = ()) -> None:
    """Called under the wallets' locks, after spending. A shortage is a wallet's id and what it ran short of."""
    balances, spending = current_balances(wallets), spending_in(wallets, month_of(clock.now()))
    for wallet in wallets:
        balance, spent = balances[wallet.pk], spending[wallet.pk]
        alerts = (
            _credit_alert(balance, spent, is_short=(wallet.pk, Shortage.CREDIT) in shortages),
            _budget_alert(wallet.monthly_budget, spent, is_short=(wallet.pk, Shortage.BUDGET) in shortages),
        )
        if any(alerts):
            for scope, alert in zip(_scopes(wallet), alerts, strict=True):
                if alert:
                    _raise(wallet, scope, *alert, available=balance.available)


def standing_alerts(wallet: Wallet) -> list[Alert]:
    """The latest about credit and the latest about the budget, unless new credit or a new budget has answered them."""
    latest = (
        wallet.alerts.filter(key__startswith=scope).order_by("-pk").first() for scope in _scopes(wallet)
    )
    return list(filter(None, latest))


def send_alerts() -> None:
    """Claimed before it is sent, so that two workers do not both send one."""
    unsent: QuerySet[Alert] = Alert.objects.filter(emailed_at=None)
    for alert in unsent.select_related("wallet__workspace"):
        if unsent.filter(pk=alert.pk).update(emailed_at=clock.now()):
            try:
                _email(alert)
            except OSError as error:
                logger.error("An alert will be sent later: %s", error)
                Alert.objects.filter(pk=alert.pk).update(emailed_at=None)


def _scopes(wallet: Wallet) -> tuple[str, str]:
    newest = wallet.grants.order_by("-pk").values_list("pk", flat=True).first()
    return f"credit:{newest}:", f"budget:{month_of(clock.now()):%Y-%m}:{wallet.monthly_budget}:"


def _raise(wallet: Wallet, scope: str, ending: str, message: str, *, available: int) -> None:
    if Alert.objects.get_or_create(wallet=wallet, key=scope + ending, defaults={"message": message})[1]:
        emit(wallet.pk, _EVENTS.get(ending, "budget.warning"), message=message, available=to_text(available))


def _credit_alert(balance: Balance, spent: int, *, is_short: bool) -> tuple[str, str] | None:
    if is_short:
        return "out", "The last credit is reserved. Sandboxes stop when it is used up, and keep their files."
    if balance.arrears:
        return (
            "owing",
            "Credit has run out, and storage is going into arrears. Nothing new can start, and data is kept.",
        )

    left = balance.allowance + balance.prepaid
    # A tenth of what there has been to spend this month.
    is_low = left * LOW_CREDIT_SHARE < left + spent
    return ("low", f"Credit is low: it has fallen to {display(left)}.") if is_low else None


def _budget_alert(budget: int | None, spent: int, *, is_short: bool) -> tuple[str, str] | None:
    if budget is None:
        return None

    name = f"budget of {display(budget)} for {month_of(clock.now()):%B}"
    if is_short:
        return "100", f"The {name} is reached. Sandboxes stop, and keep their files."
    passed = next((share for share in BUDGET_PERCENTAGES if spent * 100 >= budget * share), None)
    return (str(passed), f"{passed}% of the {name} is spent.") if passed else None


def _email(alert: Alert) -> None:
    workspace = alert.wallet.workspace
    readers = workspace.memberships.filter(role__in=ROLES_WITH[Ability.SEE_MONEY], user__is_active=True)
    link = settings.PUBLIC_URL + reverse("billing", args=[workspace.name])
    message = EmailMessage(
        subject=f"Sandglass, {workspace}: {alert.message.split('. ')[0].removesuffix('.')}",
        body=f"{alert.message}\n\nSee the credit and usage of {workspace} at {link}\n",
        to=list(readers.values_list("user__email", flat=True)),
    )
    if not workspace.is_demo:
        get_connection().send_messages([message])
