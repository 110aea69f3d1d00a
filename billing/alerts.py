"""Warnings about credit and the budget. Each has a key that makes it happen once, until its cause changes."""

import logging

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db.models import QuerySet
from django.urls import reverse

from billing import clock
from billing.budgets import spent_in
from billing.credit import current_balance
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


def raise_alerts(wallet: Wallet, shortage: str = "") -> None:
    """Called under the wallet's lock, after spending."""
    for key, message in (_credit_alert(wallet, shortage), _budget_alert(wallet, shortage)):
        if message and Alert.objects.get_or_create(wallet=wallet, key=key, defaults={"message": message})[1]:
            event = _EVENTS.get(key.rpartition(":")[2], "budget.warning")
            emit(wallet.pk, event, message=message, available=to_text(current_balance(wallet).available))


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


def _credit_alert(wallet: Wallet, shortage: str) -> tuple[str, str]:
    scope = _scopes(wallet)[0]
    if shortage == Shortage.CREDIT:
        return (
            f"{scope}out",
            "The last credit is reserved. Sandboxes stop when it is used up, and keep their files.",
        )

    balance, month = current_balance(wallet), month_of(clock.now())
    if balance.arrears:
        return (
            f"{scope}owing",
            "Credit has run out, and storage is going into arrears. Nothing new can start, and data is kept.",
        )
    left = balance.allowance + balance.prepaid
    # A tenth of what there has been to spend this month.
    is_low = left * LOW_CREDIT_SHARE < left + spent_in(wallet, month)
    return f"{scope}low", f"Credit is low: it has fallen to {display(left)}." if is_low else ""


def _budget_alert(wallet: Wallet, shortage: str) -> tuple[str, str]:
    scope, budget, month = _scopes(wallet)[1], wallet.monthly_budget, month_of(clock.now())
    if budget is None:
        return scope, ""
    if shortage == Shortage.BUDGET:
        return (
            f"{scope}100",
            f"The budget of {display(budget)} for {month:%B} is reached. Sandboxes stop, and keep their files.",
        )

    spent = spent_in(wallet, month)
    passed = next((share for share in BUDGET_PERCENTAGES if spent * 100 >= budget * share), None)
    return (
        f"{scope}{passed}",
        f"{passed}% of the budget of {display(budget)} for {month:%B} is spent." if passed else "",
    )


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
