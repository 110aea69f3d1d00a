"""Meters a run: holds credit ahead of it, charges the seconds that pass, and gives back the rest.

Each function can be repeated with the same or an older figure, and then changes nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from billing import clock, ledger
from billing.alerts import raise_alerts
from billing.budgets import headroom, refuse_if_owing, shortfall
from billing.credit import SPENDING_ORDER, expire_credit, repay_arrears, unheld_credit
from billing.models import Account, Hold, Posting, Usage, Wallet
from billing.money import display
from billing.months import day_of, start_of_day
from billing.prices import Price
from billing.subjects import Subject
from billing.tariff import Tariff
from billing.wallets import lock_wallet
from workspaces.models import Workspace
from workspaces.nudges import nudge


def opening_cost(tariff: Tariff) -> int:
    """What a start reserves."""
    return tariff.cost(tariff.billable(settings.HOLD_SECONDS))


@transaction.atomic(savepoint=False)
def open_hold(
    workspace: Workspace, price: Price, subject: Subject, *, hold_id: UUID, token_id: UUID | None = None
) -> Hold:
    wallet = lock_wallet(workspace.id)
    refuse_if_owing(wallet)
    credit = list(unheld_credit(wallet))
    needed, room = (
        opening_cost(price.tariff),
        headroom(wallet, token_id, credit=sum(account.balance for account in credit)),
    )
    if room.nanos < needed:
        raise shortfall(f"Starting a {price.size} sandbox reserves {display(needed)}", workspace, room)

    hold = Hold.objects.create(
        id=hold_id,
        wallet=wallet,
        **subject.columns,
        token_id=token_id,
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
        raise_alerts(wallet, hold.short)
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
    repay_arrears(wallet, occasion=str(hold.id))
    raise_alerts(wallet)

    hold.closed_at = clock.now()
    hold.save()
    nudge(wallet.pk)


@transaction.atomic(savepoint=False)
def change_increment(hold: Hold, increment_seconds: int) -> None:
    """Bills the whole run in longer steps, if the step that it is in can be held. Otherwise it stays as it is."""
    wallet = _lock(hold)
    tariff = replace(hold.tariff, increment_seconds=increment_seconds)
    covered, credit = tariff.billable(hold.covered_seconds), list(unheld_credit(wallet))
    needed = tariff.cost(covered) - _funded(hold)
    if (
        not hold.closed_at
        and needed <= headroom(wallet, hold.token_id, credit=sum(a.balance for a in credit)).nanos
    ):
        hold.increment_seconds, hold.covered_seconds = increment_seconds, covered
        hold.save()
        _reserve(wallet, hold, credit, needed)


def _lock(hold: Hold) -> Wallet:
    wallet = lock_wallet(hold.wallet_id)
    hold.refresh_from_db()
    return wallet


def _is_settlement_due(hold: Hold, seconds: int) -> bool:
    return seconds - hold.billed_seconds >= settings.HOLD_SECONDS / 3


def _held_accounts(hold: Hold) -> list[Account]:
    return list(hold.accounts.filter(balance__gt=0).select_related("grant").order_by(*SPENDING_ORDER))


def _funded(hold: Hold) -> int:
    return int(hold.charged + hold.accounts.aggregate(held=Sum("balance", default=0))["held"])


def _extend(wallet: Wallet, hold: Hold, wanted_seconds: int) -> None:
    credit = list(unheld_credit(wallet))
    funded = _funded(hold)
    room = headroom(wallet, hold.token_id, credit=sum(account.balance for account in credit))
    affordable = hold.tariff.seconds_for(funded + room.nanos, at_most=wanted_seconds)

    hold.short = room.limited_by if affordable < wanted_seconds else ""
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
    started_at = hold.started_at + timedelta(seconds=first_second)
    key = f"charge:{hold.id}:{end}"
    posting = ledger.post(
        wallet, Posting.Kind.CHARGE, moves, key=key, description=description, happened_at=started_at
    )

    day = ledger.booking_day(wallet, started_at)
    stretch = {"started_at": started_at, "day": day, "late": day != day_of(started_at), "seconds": seconds}
    Usage.objects.create(wallet=wallet, hold=hold, posting=posting, amount=amount, **stretch)
    hold.billed_seconds = end
    hold.charged += amount


def _ends_of_days(started_at: datetime, first: int, last: int) -> Iterator[int]:
    """Cuts a run's seconds at each UTC midnight. A second belongs to the day in which it begins."""
    while first < last:
        day = day_of(started_at + timedelta(seconds=first))
        until_midnight = start_of_day(day + timedelta(days=1)) - started_at
        first = min(math.ceil(until_midnight.total_seconds()), last)
        yield first
