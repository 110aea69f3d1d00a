"""Meters a run: reserves credit in advance, charges the seconds that pass, and releases the rest.

Calling a function again with the same or an older number of seconds changes nothing.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, Q

from billing import clock
from billing.alerts import raise_alerts
from billing.ledger.grants import expire_credit, repay_arrears
from billing.metering.hold_ledger import HoldLedger
from billing.metering.shrinking import shrink_to_caps
from billing.models import Budget, Hold
from billing.money import display
from billing.prices.lists import Price
from billing.spending import Caps, Headroom, Payer, require_can_pay, shortfall
from billing.subjects import Subject
from billing.wallets import lock_wallet, lock_wallets
from common.notifications import notify_pages
from workspaces.models import Workspace

_PROGRESS = [
    "billed_seconds",
    "charged",
    "covered_seconds",
    "short",
    "short_key",
    "shrinks",
    "former_subjects",
]
_CHANGEABLE = [*_PROGRESS, "increment_seconds", "started_at", "closed_at", "subject_name", "labels"]


@transaction.atomic(savepoint=False)
def open_hold(
    workspace: Workspace, price: Price, subject: Subject, *, hold_id: UUID, token_id: UUID | None = None
) -> Hold:
    wallet = lock_wallet(workspace.id)
    ledger = HoldLedger({wallet.pk: wallet})
    require_can_pay(wallet, ledger.arrears(wallet.pk))
    needed = price.tariff.opening_cost
    payer = Payer(wallet.pk, token_id, subject.creator_email, subject.labels)
    headroom = Caps([wallet], [token_id]).headroom(payer, credit=ledger.credit(wallet.pk))
    if headroom.nanos < needed:
        raise shortfall(f"Starting a {price.size} sandbox reserves {display(needed)}", workspace, headroom)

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
        covered_seconds=price.tariff.paid_seconds(settings.HOLD_SECONDS),
    )
    ledger.reserve(hold, needed)
    ledger.write()
    return hold


def start_clock(hold: Hold, started_at: datetime) -> None:
    Hold.objects.filter(id=hold.id, started_at=None).update(started_at=started_at)
    hold.started_at = hold.started_at or started_at


@transaction.atomic(savepoint=False)
def change_subject(hold: Hold, subject: Subject) -> None:
    """Charges the run's coming seconds under a new name and labels. This makes its renewal due."""
    _lock([hold])
    if hold.closed_at:
        return
    until = hold.elapsed_seconds
    if all(until > each[0] for each in hold.former_subjects):
        hold.former_subjects.append([until, hold.subject_name, hold.labels])
    hold.subject_name, hold.labels = subject.name, subject.labels
    hold.save(update_fields=["former_subjects", "subject_name", "labels"])


def is_renewal_due(hold: Hold, seconds: int) -> bool:
    """A hold is renewed when a third of it is used, which leaves two thirds as a margin for an outage."""
    return (
        _is_settlement_due(hold, seconds) or hold.covered_seconds - seconds <= settings.HOLD_SECONDS * 2 / 3
    )


@transaction.atomic(savepoint=False)
def renew_holds(seconds_of: Mapping[Hold, int]) -> None:
    """Charges and extends holds, given the seconds that each run is known to have lasted.

    If credit is short, whatever remains is reserved. Renewing many holds takes about as many queries as renewing one.
    """
    ledger = _lock(seconds_of)
    holds = [hold for hold in seconds_of if not hold.closed_at]
    before = {hold: _progress(hold) for hold in holds}

    for hold in holds:
        if _is_settlement_due(hold, seconds_of[hold]):
            ledger.charge(hold, min(seconds_of[hold], hold.covered_seconds))
    ledger.write()

    caps = Caps(ledger.wallets.values(), {hold.token_id for hold in holds})
    for hold in holds:
        _extend(ledger, caps, hold, hold.tariff.billable(seconds_of[hold] + settings.HOLD_SECONDS))
    shrink_to_caps(ledger, caps, {hold: max(seconds_of[hold], hold.billed_seconds) for hold in holds})
    _save_progress(ledger, before)


@transaction.atomic(savepoint=False)
def fit_holds_to_caps(workspace_id: UUID, token_id: UUID | None = None) -> None:
    """Shrinks holds that no longer fit a budget or a token's spend cap.

    Call this after lowering a budget, or after charging storage or traffic to a budget or a token. A token's runs may
    be in other workspaces, so a caller that passes a token must not hold any wallet's lock.
    """
    of_token = Q(token_id=token_id) if token_id else Q()
    has_budget = Q(wallet__monthly_budget__isnull=False) | Exists(Budget.objects.filter(wallet=workspace_id))
    is_budgeted = Q(wallet=workspace_id) & has_budget
    concerned = Hold.objects.filter(is_budgeted | of_token, closed_at=None)
    if not (wallets := lock_wallets(set(concerned.values_list("wallet", flat=True).distinct()))):
        return

    caps = Caps(wallets.values(), [token_id])
    if caps.exceeded():
        holds = list(Hold.objects.filter(wallet__in=list(wallets), closed_at=None))
        ledger, before = HoldLedger(wallets, holds), {hold: _progress(hold) for hold in holds}
        shrink_to_caps(ledger, caps, {hold: hold.elapsed_seconds for hold in holds})
        _save_progress(ledger, before)


@transaction.atomic(savepoint=False)
def close_hold(hold: Hold, seconds: int, *, rounds_up: bool = True) -> None:
    """Makes the final charge and releases the rest. A run whose clock never started is free, even with a minimum.

    Without `rounds_up`, the run is charged its seconds alone, whatever the minimum and the increment.
    """
    ledger = _lock([hold])
    if hold.closed_at:
        return

    if hold.started_at:
        seconds = max(min(seconds, hold.covered_seconds), hold.billed_seconds)
        ledger.charge(hold, seconds, billed_as=hold.tariff.billable(seconds) if rounds_up else seconds)
    ledger.release(hold)
    ledger.write()

    wallet = ledger.wallets[hold.wallet_id]
    expire_credit(wallet, occasion=str(hold.id))
    repay_arrears(wallet, occasion=str(hold.id))
    raise_alerts([wallet])

    hold.closed_at = clock.now()
    hold.save()
    notify_pages(wallet.pk)


@transaction.atomic(savepoint=False)
def change_increment(hold: Hold, increment_seconds: int) -> None:
    """Bills the whole run in a longer increment.

    Does nothing if credit cannot be reserved for the current increment.
    """
    ledger = _lock([hold])
    tariff = replace(hold.tariff, increment_seconds=increment_seconds)
    covered = tariff.paid_seconds(hold.covered_seconds)
    needed = tariff.bill(covered) - ledger.funded(hold)
    headroom = _headroom(ledger, Caps(ledger.wallets.values(), [hold.token_id]), hold)

    if not hold.closed_at and needed <= headroom.nanos:
        hold.increment_seconds, hold.covered_seconds = increment_seconds, covered
        hold.save()
        ledger.reserve(hold, needed)
        ledger.write()


def _lock(holds: Collection[Hold]) -> HoldLedger:
    """Locks the holds' wallets, and reloads the holds."""
    wallets = lock_wallets({hold.wallet_id for hold in holds})
    stored = Hold.objects.filter(id__in=[hold.id for hold in holds]).values("id", *_CHANGEABLE)
    rows = {row["id"]: row for row in stored}
    for hold in holds:
        vars(hold).update(rows[hold.id])
    return HoldLedger(wallets, holds)


def _progress(hold: Hold) -> list[object]:
    return [getattr(hold, name) for name in _PROGRESS]


def _save_progress(ledger: HoldLedger, before: Mapping[Hold, list[object]]) -> None:
    ledger.write()
    if changed := [hold for hold, progress in before.items() if _progress(hold) != progress]:
        # Django's bulk_update builds an expression for each value, which takes ten times as long.
        Hold.objects.bulk_create(
            changed, update_conflicts=True, unique_fields=["id"], update_fields=_PROGRESS
        )
        wallets = {ledger.wallets[hold.wallet_id] for hold in changed}
        raise_alerts(wallets, {(hold.wallet_id, hold.short) for hold in changed})
        for wallet in wallets:
            notify_pages(wallet.pk)


def _is_settlement_due(hold: Hold, seconds: int) -> bool:
    return bool(hold.former_subjects) or seconds - hold.billed_seconds >= settings.HOLD_SECONDS / 3


def _headroom(ledger: HoldLedger, caps: Caps, hold: Hold) -> Headroom:
    return caps.headroom(Payer.of(hold), credit=ledger.credit(hold.wallet_id))


def _extend(ledger: HoldLedger, caps: Caps, hold: Hold, wanted_seconds: int) -> None:
    funded, headroom = ledger.funded(hold), _headroom(ledger, caps, hold)
    affordable = hold.tariff.seconds_for(funded + headroom.nanos, at_most=wanted_seconds)

    cap = headroom.limited_by
    hold.short, hold.short_key = (cap.kind, cap.key) if affordable < wanted_seconds else ("", "")
    if affordable > hold.covered_seconds:
        hold.covered_seconds = affordable
        amount = hold.tariff.bill(affordable) - funded
        ledger.reserve(hold, amount)
        caps.commit(Payer.of(hold), amount)
