"""Alerts about credit and the budget. Each alert has a key, so it is raised only once until its cause changes."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage
from django.dispatch import Signal
from django.urls import reverse

from billing import clock
from billing.ledger.grants import Balance, current_balances
from billing.models import Alert, Shortage, Wallet
from billing.money import display, to_text
from billing.months import month_of
from billing.prices.lists import current_prices
from billing.spending import spending_in, spent_in
from common.mail import compose, send_claimed
from workspaces.auth.roles import Ability, addresses_with
from workspaces.webhooks.events import emit

BUDGET_PERCENTAGES = (80, 50)
LOW_CREDIT_SHARE = 10

# An alert that could not be emailed within this time is out of date, and is never sent.
SEND_WITHIN = timedelta(days=1)


# Billing knows sizes only by name. The `sandboxes` package answers this signal with the default size's name.
default_size_asked = Signal()


class StartCosts(NamedTuple):
    """The credit that starting a sandbox reserves, at the cheapest size and at the default size."""

    cheapest: int
    default: int
    default_size: str


class Notice(NamedTuple):
    """An alert that applies to a wallet. `key` keeps the same alert from being raised twice."""

    key: str
    event: str
    message: str
    # Further fields of the webhook's event.
    facts: Mapping[str, str] = MappingProxyType({})


def raise_alerts(wallets: Collection[Wallet], shortages: Collection[tuple[UUID, str]] = ()) -> None:
    """Raises the alerts that are new after some spending. The caller holds the wallets' locks.

    Each shortage is a wallet's id and the `Shortage` that limited one of its holds.
    """
    balances, spending = current_balances(wallets), spending_in(wallets, month_of(clock.now()))
    start_costs = current_start_costs()
    for wallet in wallets:
        balance = balances[wallet.pk]
        notices = _notices(wallet, balance, spending[wallet.pk], start_costs, shortages)
        if any(notices):
            for scope, notice in zip(_scopes(wallet), notices, strict=True):
                if notice:
                    raise_alert(wallet, notice._replace(key=scope + notice.key), available=balance.available)


def current_alert_messages(wallet: Wallet, balance: Balance) -> list[str]:
    """Returns the messages of the alerts that apply now, whether or not they have been emailed."""
    notices = _notices(
        wallet, balance, spent_in(wallet, month_of(clock.now())), current_start_costs(), shortages_of(wallet)
    )
    return [notice.message for notice in notices if notice]


def shortages_of(wallet: Wallet) -> set[tuple[UUID, str]]:
    return set(wallet.holds.filter(closed_at=None).values_list("wallet", "short").distinct())


def send_alerts() -> None:
    """Emails the unsent alerts. Each alert is claimed first, so that two workers cannot both send it."""
    unsent = Alert.objects.filter(emailed_at=None, created_at__gt=clock.now() - SEND_WITHIN)
    for alert in unsent.select_related("wallet__workspace").order_by("pk"):
        own = Alert.objects.filter(pk=alert.pk)
        is_claimed = own.filter(emailed_at=None).update(emailed_at=clock.now())
        if (
            is_claimed
            and not alert.wallet.workspace.is_demo
            and not send_claimed(_email(alert), own, emailed_at=None)
        ):
            return


def _scopes(wallet: Wallet) -> tuple[str, str]:
    newest = wallet.grants.order_by("-pk").values_list("pk", flat=True).first()
    return f"credit:{newest}:", f"budget:{month_of(clock.now()):%Y-%m}:{wallet.monthly_budget}:"


def raise_alert(wallet: Wallet, notice: Notice, *, available: int) -> None:
    _, is_new = wallet.alerts.get_or_create(key=notice.key, defaults={"message": notice.message})
    if is_new:
        emit(wallet.pk, notice.event, message=notice.message, available=to_text(available), **notice.facts)


def budget_share_notice(name: str, budget: int, spent: int, *, is_short: bool, slack: int) -> Notice | None:
    """Charges are for whole seconds, so they seldom add up to exactly a budget. It is reached within `slack`."""
    if is_short:
        message = (
            f"The rest of the {name} is reserved. Sandboxes stop when it is used up, and keep their files."
        )
        return Notice("reserved", "budget.reached", message)
    if spent * 2 >= budget and budget - spent < max(slack, 1):
        return Notice("100", "budget.reached", f"The {name} is reached. Nothing starts until it is raised.")
    passed = next((share for share in BUDGET_PERCENTAGES if spent * 100 >= budget * share), None)
    return Notice(str(passed), "budget.warning", f"{passed}% of the {name} is spent.") if passed else None


def _notices(
    wallet: Wallet,
    balance: Balance,
    spent: int,
    start_costs: StartCosts,
    shortages: Collection[tuple[UUID, str]],
) -> tuple[Notice | None, Notice | None]:
    budget = wallet.monthly_budget
    return (
        _credit_notice(balance, spent, start_costs, is_short=(wallet.pk, Shortage.CREDIT) in shortages),
        _budget_notice(
            budget, balance, spent, start_costs, is_short=(wallet.pk, Shortage.BUDGET) in shortages
        ),
    )


def _credit_notice(balance: Balance, spent: int, start_costs: StartCosts, *, is_short: bool) -> Notice | None:
    owed = (
        f"{display(balance.arrears)} is owed, for storage or for a refund of credit that was spent. "
        "Nothing new starts until the next credit pays it, and data is kept."
    )
    if is_short:
        message = "The last credit is reserved. Sandboxes stop when it is used up, and keep their files."
        return Notice("reserved", "credit.exhausted", f"{message} {owed}" if balance.arrears else message)
    if balance.arrears:
        return Notice("owing", "credit.exhausted", f"Credit has run out. {owed}")
    if balance.total < start_costs.cheapest:
        headline = "Credit has run out." if spent else "There is too little credit for any sandbox."
        return Notice(
            "out", "credit.exhausted", f"{headline} Nothing starts until there is more, and data is kept."
        )

    # Credit is low below a tenth of what the workspace has had to spend this month.
    if balance.total * LOW_CREDIT_SHARE < balance.total + spent:
        return Notice("low", "credit.low", f"Credit is low: it has fallen to {display(balance.total)}.")
    if balance.available < start_costs.default:
        message = f"Credit is low. {_cannot_start_message(f'{display(balance.available)} is available', start_costs)}"
        return Notice("low", "credit.low", message)
    return None


def _budget_notice(
    budget: int | None, balance: Balance, spent: int, start_costs: StartCosts, *, is_short: bool
) -> Notice | None:
    if budget is None:
        return None

    name = f"budget of {display(budget)} for {month_of(clock.now()):%B}"
    notice = budget_share_notice(name, budget, spent, is_short=is_short, slack=start_costs.cheapest)
    is_reached = notice and notice.event == "budget.reached"
    if not is_reached and (left := max(budget - spent - balance.reserved, 0)) < start_costs.default:
        cause = _cannot_start_message(f"{display(left)} of it is neither spent nor reserved", start_costs)
        return Notice("start", "budget.reached", f"Too little is left of the {name}. {cause}")
    return notice


def _cannot_start_message(left: str, start_costs: StartCosts) -> str:
    return f"{left}, and starting a {start_costs.default_size} sandbox needs {display(start_costs.default)}."


def current_start_costs() -> StartCosts:
    costs = {size: price.tariff.opening_cost for size, price in current_prices().items()}
    cheapest = min(costs, key=costs.__getitem__)
    default = next((size for _, size in default_size_asked.send(None) if size in costs), cheapest)
    return StartCosts(costs[cheapest], costs[default], default)


def _email(alert: Alert) -> EmailMessage:
    workspace = alert.wallet.workspace
    return compose(
        to=addresses_with(workspace, Ability.SEE_MONEY),
        subject=f"{workspace}: {alert.message.split('. ')[0].removesuffix('.')}",
        text=alert.message,
        action="See credit and usage",
        link=settings.PUBLIC_URL + reverse("billing", args=[workspace.name]),
        footnote=f"Sandglass sends this to the owners, admins and finance of {workspace}.",
    )
