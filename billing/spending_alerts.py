"""Alerts about the budgets of labels and people, and about a day that costs far more than usual.

A sweep raises them, so that a run's start and end have no more to do.
"""

import statistics
from datetime import date, timedelta

from django.db import transaction

from billing import clock
from billing.alerts import Notice, budget_share_notice, current_start_costs, raise_alert
from billing.ledger.grants import current_balance
from billing.models import Total, Wallet
from billing.money import NANOS_PER_UNIT, display
from billing.months import day_of, month_of
from billing.spending import budget_uses, spending_by_day
from billing.wallets import lock_wallet

# The usual is the median of those days in the four weeks before that had any cost. It takes a few of them to say.
USUAL_OVER = timedelta(days=28)
LEAST_USUAL_DAYS = 5
UNUSUAL_FACTOR = 3
LEAST_UNUSUAL_EXCESS = NANOS_PER_UNIT


def current_spending_alerts(wallet: Wallet) -> list[Notice]:
    return [*_budget_notices(wallet), *_unusual_notices(wallet)]


def wallets_to_check() -> list[Wallet]:
    """Only spending can cause these alerts, so a wallet that has been charged nothing lately has none that is new."""
    days = _recent_days()
    charged = Total.objects.filter(
        month__in={day.replace(day=1) for day in days}, dimension=Total.Dimension.DAY, key__in=map(str, days)
    )
    return list(Wallet.objects.filter(pk__in=charged.values("wallet")))


def raise_spending_alerts(wallet: Wallet) -> None:
    notices = current_spending_alerts(wallet)
    raised = set(wallet.alerts.filter(key__in=[each.key for each in notices]).values_list("key", flat=True))
    for notice in (each for each in notices if each.key not in raised):
        with transaction.atomic():
            wallet = lock_wallet(wallet.pk)
            raise_alert(wallet, notice, available=current_balance(wallet).available)


def _budget_notices(wallet: Wallet) -> list[Notice]:
    if not (uses := budget_uses(wallet)):
        return []

    month, slack, notices = month_of(clock.now()), current_start_costs().cheapest, []
    short = set(wallet.holds.filter(closed_at=None).values_list("short", "short_key").distinct())
    for budget, spent in uses:
        name = f"budget of {display(budget.amount)} for {budget.key} in {month:%B}"
        is_short = (budget.kind, budget.key) in short
        if notice := budget_share_notice(name, budget.amount, spent, is_short=is_short, slack=slack):
            key = f"budget:{month:%Y-%m}:{budget.pk}:{budget.amount}:{notice.key}"
            notices.append(notice._replace(key=key, facts={budget.kind: budget.key}))
    return notices


def _unusual_notices(wallet: Wallet) -> list[Notice]:
    days, notices = _recent_days(), []
    spent = spending_by_day(wallet, days[0] - USUAL_OVER, days[-1])
    for day in days:
        before = [amount for each, amount in spent.items() if day - USUAL_OVER <= each < day and amount]
        if len(before) < LEAST_USUAL_DAYS:
            continue
        usual, amount = statistics.median_high(before), spent.get(day, 0)
        if amount >= max(usual * UNUSUAL_FACTOR, usual + LEAST_UNUSUAL_EXCESS):
            message = (
                f"Spending on {day:%-d %B} is far above the usual. "
                f"It has reached {display(amount)}, where a usual day costs {display(usual)}."
            )
            notices.append(Notice(f"unusual:{day}", "spending.unusual", message, {"day": str(day)}))
    return notices


def _recent_days() -> list[date]:
    """Yesterday counts too, since its last minutes are charged today."""
    today = day_of(clock.now())
    return [today - timedelta(days=1), today]
