"""Meters a run: holds credit ahead of it, charges the seconds that pass, and gives back the rest.

Each function can be repeated with the same or an older figure, and then changes nothing.
"""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from billing import ledger
from billing.credit import SPENDING_ORDER, expire_credit, lock_wallet, unheld_credit
from billing.models import Account, Hold, Posting, Usage, Wallet
from billing.money import display
from billing.months import start_of_day
from billing.prices import Price
from billing.tariff import Tariff
from workspaces.models import Workspace
from workspaces.nudges import nudge
from workspaces.refusals import Refusal


def opening_cost(tariff: Tariff) -> int:
    """What a start reserves."""
    return tariff.cost(tariff.billable(settings.HOLD_SECONDS))


@transaction.atomic(savepoint=False)
def open_hold(
    workspace: Workspace,
    price: Price,
    *,
    hold_id: UUID,
    subject_id: UUID,
    subject_name: str,
    creator_email: str,
) -> Hold:
    wallet = lock_wallet(workspace.id)
    credit = list(unheld_credit(wallet))
    needed, available = opening_cost(price.tariff), sum(account.balance for account in credit)
    if available < needed:
        raise Refusal(
            "insufficient_credit",
            f"Starting a {price.size} sandbox reserves {display(needed)}, and {workspace} has "
            f"{display(available)} available. Stop another sandbox, choose a smaller size, or ask for "
            "more credit.",
        )

    hold = Hold.objects.create(
        id=hold_id,
        wallet=wallet,
        subject_id=subject_id,
        subject_name=subject_name,
        creator_email=creator_email,
        size=price.size,
        multiplier=price.multiplier,
        nanos_per_hour=price.tariff.nanos_per_hour,
        minimum_seconds=price.tariff.minimum_seconds,
        increment_seconds=price.tariff.increment_seconds,
        covered_seconds=price.tariff.billable(settings.HOLD_SECONDS),
    )
    _reserve(wallet, hold, credit, needed)
    return hold


def start_clock(hold: Hold, started_at: datetime) -> None:
    Hold.objects.filter(id=hold.id, started_at=None).update(started_at=started_at)
    hold.started_at = hold.started_at or started_at


def is_renewal_due(hold: Hold, seconds: int) -> bool:
    """A third of the way through a hold, which leaves two thirds as the margin for an outage."""
    return (
        _is_settlement_due(hold, seconds) or hold.covered_seconds - seconds <= settings.HOLD_SECONDS * 2 / 3
    )


@transaction.atomic(savepoint=False)
def renew_hold(hold: Hold, seconds: int) -> None:
    """`seconds` is how long the run is known to have lasted. Short of credit, the last of it is held."""
    wallet = _lock(hold)
    if hold.closed_at:
        return

    before = (hold.billed_seconds, hold.covered_seconds, hold.short)
    if _is_settlement_due(hold, seconds):
        _charge(wallet, hold, min(seconds, hold.covered_seconds))
    _extend(wallet, hold, hold.tariff.billable(seconds + settings.HOLD_SECONDS))

    if (hold.billed_seconds, hold.covered_seconds, hold.short) != before:
        hold.save()
        nudge(wallet.pk)


@transaction.atomic(savepoint=False)
def close_hold(hold: Hold, seconds: int) -> None:
    """A run whose clock never started is free, whatever the minimum."""
    wallet = _lock(hold)
    if hold.closed_at:
        return

    if hold.started_at:
        seconds = max(min(seconds, hold.covered_seconds), hold.billed_seconds)
        _charge(wallet, hold, seconds, billed_as=hold.tariff.billable(seconds))

    moves = [
        ledger.Move(held, ledger.account(wallet, Account.Kind.CREDIT, grant=held.grant), held.balance)
        for held in _held_accounts(hold)
    ]
    description = f"Released from {hold.subject_name}"
    ledger.post(wallet, Posting.Kind.RELEASE, moves, key=f"release:{hold.id}", description=description)
    expire_credit(wallet, occasion=str(hold.id))

    hold.closed_at = timezone.now()
    hold.save()
    nudge(wallet.pk)


def _lock(hold: Hold) -> Wallet:
    wallet = lock_wallet(hold.wallet_id)
    hold.refresh_from_db()
    return wallet


def _is_settlement_due(hold: Hold, seconds: int) -> bool:
    return seconds - hold.billed_seconds >= settings.HOLD_SECONDS / 3


def _held_accounts(hold: Hold) -> list[Account]:
    return list(hold.accounts.filter(balance__gt=0).select_related("grant").order_by(*SPENDING_ORDER))


def _extend(wallet: Wallet, hold: Hold, wanted_seconds: int) -> None:
    credit = list(unheld_credit(wallet))
    funded = hold.charged + hold.accounts.aggregate(held=Sum("balance", default=0))["held"]
    affordable = hold.tariff.seconds_for(
        funded + sum(account.balance for account in credit), at_most=wanted_seconds
    )

    hold.short = affordable < wanted_seconds
    if affordable > hold.covered_seconds:
        hold.covered_seconds = affordable
        _reserve(wallet, hold, credit, hold.tariff.cost(hold.tariff.billable(affordable)) - funded)


def _reserve(wallet: Wallet, hold: Hold, credit: list[Account], amount: int) -> None:
    """An account for each grant pins the hold to the grants that fund it."""
    moves = [
        ledger.Move(source, ledger.account(wallet, Account.Kind.HELD, grant=source.grant, hold=hold), share)
        for source, share in ledger.draw(credit, amount)
    ]
    key = f"hold:{hold.id}:{hold.covered_seconds}"
    ledger.post(wallet, Posting.Kind.HOLD, moves, key=key, description=f"Reserved for {hold.subject_name}")


def _charge(wallet: Wallet, hold: Hold, seconds: int, *, billed_as: int | None = None) -> None:
    """Charges up to `seconds`. What a minimum or an increment adds falls on the run's last day."""
    assert hold.started_at
    for end in _ends_of_days(hold.started_at, hold.billed_seconds, seconds):
        _charge_stretch(wallet, hold, end, first_second=hold.billed_seconds)

    if billed_as and billed_as > hold.billed_seconds:
        _charge_stretch(wallet, hold, billed_as, first_second=max(seconds - 1, 0))


def _charge_stretch(wallet: Wallet, hold: Hold, end: int, *, first_second: int) -> None:
    assert hold.started_at
    seconds, amount = end - hold.billed_seconds, hold.tariff.cost(end) - hold.charged
    spent = ledger.account(wallet, Account.Kind.SPENT)
    moves = [ledger.Move(source, spent, share) for source, share in ledger.draw(_held_accounts(hold), amount)]
    if sum(move.amount for move in moves) != amount:
        raise ValueError(f"{hold} does not cover {end} seconds.")

    description = f"{hold.subject_name}: {seconds:,} s of {hold.size}"
    posting = ledger.post(
        wallet, Posting.Kind.CHARGE, moves, key=f"charge:{hold.id}:{end}", description=description
    )
    started_at = hold.started_at + timedelta(seconds=first_second)
    Usage.objects.create(
        wallet=wallet, hold=hold, posting=posting, started_at=started_at, seconds=seconds, amount=amount
    )
    hold.billed_seconds = end
    hold.charged += amount


def _ends_of_days(started_at: datetime, first: int, last: int) -> Iterator[int]:
    """Cuts a run's seconds at each UTC midnight. A second belongs to the day in which it begins."""
    while first < last:
        day = (started_at + timedelta(seconds=first)).astimezone(UTC).date()
        until_midnight = start_of_day(day + timedelta(days=1)) - started_at
        first = min(math.ceil(until_midnight.total_seconds()), last)
        yield first
