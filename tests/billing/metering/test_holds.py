"""Metering, with real concurrent connections where two things can meet."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from django.db import IntegrityError
from django.utils import timezone

from billing import sweeps
from billing.ledger.grants import accounts_for_holds, unheld_credit
from billing.metering import holds
from billing.models import Hold, Posting, Statement, Usage, Wallet
from billing.money import to_nanos
from billing.prices.schedule import change_prices
from billing.statements import statement_for
from billing.wallets import balance_of, current_wallet
from common.errors import ApiError
from sandboxes.lifecycle.actions import delete_sandbox
from tests.support.money import begin, post, spend
from tests.support.sandboxes import create
from tests.support.team import OPERATOR, Team
from tests.support.waiting import at_once

SECOND = to_nanos("0.00006")
MARCH, APRIL = date(2027, 3, 1), date(2027, 4, 1)


@pytest.mark.thorough
def test_3600_one_second_settlements_come_to_exactly_an_hour(clock, team, monkeypatch):
    monkeypatch.setattr(holds, "_is_settlement_due", lambda hold, seconds: True)
    monkeypatch.setattr(holds, "raise_alerts", lambda *_: None)
    monkeypatch.setattr("django.conf.settings.HOLD_SECONDS", 3600)
    change_prices(operator=OPERATOR, nanos_per_minute=1_234_567, multipliers={"2vcpu-8gb": Decimal("1.0007")})
    hold = begin(team.workspace)
    monkeypatch.setattr(holds, "_extend", lambda *_: None)

    for second in range(1, 3601):
        holds.renew_holds({hold: second})
    holds.close_hold(hold, 3600)

    assert Usage.objects.count() == 3600
    assert hold.nanos_per_hour % 3600
    assert sum(Usage.objects.values_list("amount", flat=True)) == hold.nanos_per_hour


@pytest.mark.parametrize("step", [lambda hold, seconds: holds.renew_holds({hold: seconds}), holds.close_hold])
def test_one_settlement_on_several_workers_is_posted_once(clock, team, step):
    hold = begin(team.workspace)

    at_once(*[lambda: step(Hold.objects.get(id=hold.id), 400)] * 4)

    assert list(Posting.objects.filter(kind="charge").values_list("amount", flat=True)) == [400 * SECOND]


def test_of_five_starts_with_credit_for_one_one_runs(database, fake_host, settings):
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 0, "0.10"
    team = Team.found()

    results = at_once(*[lambda: create(team.admin)] * 5)

    assert sorted(getattr(result, "code", "runs") for result in results) == ["insufficient_credit"] * 4 + [
        "runs"
    ]
    assert balance_of(team.workspace).available == to_nanos("0.046")


def test_a_run_across_the_months_end_is_split_and_the_month_closes_once(clock, team):
    clock.move_to(2027, 3, 31, 23, 58, 20)
    spend(clock, team.workspace, 250)
    clock.advance(3600)

    at_once(sweeps.sweep, sweeps.sweep, lambda: balance_of(team.workspace))

    wallet = current_wallet(team.workspace.id)
    assert [statement_for(wallet, month).charged for month in (MARCH, APRIL)] == [100 * SECOND, 150 * SECOND]
    assert Statement.objects.filter(wallet=wallet).count() == 1
    assert balance_of(team.workspace).allowance == to_nanos("7.20")


def test_a_late_settlement_is_an_adjustment_on_the_next_statement(clock, team):
    clock.move_to(2027, 3, 31, 20)
    hold = begin(team.workspace)
    clock.move_to(2027, 4, 2)
    march = statement_for(current_wallet(team.workspace.id), MARCH)

    holds.close_hold(hold, 500)

    wallet = current_wallet(team.workspace.id)
    assert statement_for(wallet, MARCH) == march
    assert [(line.section, line.nanos) for line in statement_for(wallet, APRIL).lines if line.seconds] == [
        ("adjustment", -500 * SECOND)
    ]
    with pytest.raises(IntegrityError, match="is closed"):
        Posting.objects.create(wallet=wallet, key="backdated", kind="grant", amount=1, month=MARCH)


def test_held_credit_outlasts_its_expiry_and_then_goes(clock, database, settings):
    settings.ALLOWANCE_MINUTES = 0
    workspace = Team.found().workspace
    post(workspace, "grant", "0.50", expires_at=timezone.now() + timedelta(seconds=60))
    hold = begin(workspace)

    clock.advance(200)
    assert balance_of(workspace).prepaid == to_nanos("1.054")
    holds.close_hold(hold, 200)

    assert (hold.charged, balance_of(workspace).prepaid) == (200 * SECOND, to_nanos("1.00"))


def test_a_run_keeps_its_price_and_a_new_one_pays_the_minimum(clock, team):
    earlier = begin(team.workspace)
    clock.advance(5)
    change_prices(operator=OPERATOR, nanos_per_minute=to_nanos("0.006"), minimum_seconds=60)
    holds.close_hold(earlier, 5)

    assert (earlier.charged, spend(clock, team.workspace, 5).charged) == (5 * SECOND, to_nanos("0.006"))
    with pytest.raises(ApiError, match="in the past"):
        change_prices(operator=OPERATOR, starts_at=timezone.now() - timedelta(days=1), nanos_per_minute=1)


def test_history_outlives_the_sandbox_and_the_person(clock, team, fake_host):
    sandbox = create(team.admin, name="gone", labels={"Team": " web "})
    clock.advance(10)
    delete_sandbox(actor=team.admin, sandbox=sandbox)

    team.admin.user.delete()

    hold = Usage.objects.get().hold
    assert (hold.subject_name, hold.creator_email, hold.labels) == (
        "gone",
        "admin@example.com",
        {"team": "web"},
    )


@pytest.mark.parametrize("budget", [None, "0.25"])
def test_holds_that_are_renewed_together_share_the_last_credit(clock, database, settings, budget):
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 0, "1" if budget else "0.25"
    workspace = Team.found().workspace
    Wallet.objects.update(monthly_budget=budget and to_nanos(budget))
    begun = [begin(workspace) for _ in range(4)]

    holds.renew_holds(dict.fromkeys(begun, 300))

    stored = [Hold.objects.get(id=hold.id) for hold in begun]
    assert [(hold.billed_seconds, hold.covered_seconds) for hold in stored] == [
        (300, covered) for covered in (1200, 1166, 900, 900)
    ]
    assert [hold.short for hold in stored] == ["", *["budget" if budget else "credit"] * 3]


def test_a_minimum_between_two_increments_covers_only_the_run_that_it_pays_for(clock, team):
    change_prices(operator=OPERATOR, minimum_seconds=1000, increment_seconds=60)
    hold = begin(team.workspace)

    holds.close_hold(hold, hold.covered_seconds)

    assert hold.charged == 1000 * SECOND


def test_holds_draw_on_grants_in_the_same_order_as_other_charges(clock, team):
    for days in (None, 60, 5, None, 60):
        post(team.workspace, "grant", 1, expires_at=days and timezone.now() + timedelta(days=days))

    for_holds = [account for account in accounts_for_holds([team.workspace.id], []) if account.grant_id]

    assert for_holds == list(unheld_credit(current_wallet(team.workspace.id)))
