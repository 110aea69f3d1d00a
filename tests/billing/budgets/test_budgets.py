"""Budgets and spend caps."""

import uuid
from decimal import Decimal

import pytest
from django.utils import timezone

from billing.budgets.actions import set_budget
from billing.metering import holds, meters
from billing.models import Hold, Usage, Wallet
from billing.money import to_nanos
from billing.subjects import Subject
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from tests.support.forms import form_on
from tests.support.money import begin
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once

pytestmark = pytest.mark.usefixtures("clock")

DRIVE = Subject(uuid.UUID(int=1), "cache", "admin@example.com", {}, "drive")


def spent_and_reserved(team):
    return sum(Usage.objects.values_list("amount", flat=True)) + balance_of(team.workspace).reserved


def test_the_budget_stops_a_run_at_the_cap_and_lifts_with_the_month(team, clock, fake_host):
    set_budget(actor=team.finance, amount=Decimal("0.12"))
    sandbox = create(team.admin)

    pass_time(clock, 2400, step=200)

    assert (fresh(sandbox).cost, fresh(sandbox).state) == (to_nanos("0.12"), "stopped")
    assert "monthly budget" in fresh(sandbox).reason
    assert Api(team.admin).call("POST", "/sandboxes", {}).json()["code"] == "spend_cap_reached"
    clock.move_to(2027, 4, 1)
    assert begin(team.workspace)


def test_a_tokens_cap_holds_for_its_own_runs_alone(team, clock, fake_host):
    capped = Api(team.admin, spend_cap=Decimal("0.06"))
    assert capped.call("POST", "/sandboxes", {"name": "box"}).status_code == 201

    pass_time(clock, 1400, step=200)

    assert capped.call("GET", "/sandboxes/box").json()["cost"] == "0.06"
    assert "this token's spend cap" in capped.call("POST", "/sandboxes/box/start").json()["message"]
    assert Api(team.admin).call("POST", "/sandboxes/box/start").status_code == 200


def test_a_token_cannot_pass_its_cap_by_starting_in_two_workspaces_at_once(team):
    token = Api(team.admin, spend_cap=Decimal("0.06")).token

    results = at_once(
        *(
            lambda where=where: begin(where, token_id=token.id)
            for where in [team.workspace, team.outsider.workspace] * 2
        )
    )

    assert sum(isinstance(result, ApiError) for result in results) == 3


def test_only_owners_and_finance_set_budgets(team):
    with pytest.raises(ApiError, match="owner or finance"):
        set_budget(actor=team.admin, amount=Decimal(1))


def test_a_lowered_budget_shrinks_the_reservation_and_the_run_stops_there(team, clock, fake_host):
    sandbox = create(team.admin)
    pass_time(clock, 500, step=100)

    set_budget(actor=team.finance, amount=Decimal("0.04"))

    assert spent_and_reserved(team) == to_nanos("0.03996")
    pass_time(clock, 1, step=1)
    assert fake_host.runs[sandbox.run_id].lease_seconds == 666
    pass_time(clock, 1200, step=200)
    assert (fresh(sandbox).cost, fresh(sandbox).state) == (to_nanos("0.03996"), "stopped")
    assert "monthly budget" in fresh(sandbox).reason


def test_runs_share_a_lowered_budget_so_that_they_stop_together(team, clock):
    small, large = begin(team.workspace, "1vcpu-2gb"), begin(team.workspace, "4vcpu-16gb")
    clock.advance(100)

    set_budget(actor=team.finance, amount=Decimal("0.045"))

    assert [Hold.objects.get(id=hold.id).covered_seconds for hold in (small, large)] == [300, 300]


@pytest.mark.parametrize(("persistent", "seconds"), [(False, 100), (True, 3600)])
def test_time_that_is_already_owed_stays_paid_for_under_a_budget_of_nothing(
    team, clock, fake_host, persistent, seconds
):
    sandbox = create(team.admin, persistent=persistent)
    clock.advance(100)

    set_budget(actor=team.finance, amount=Decimal(0))
    pass_time(clock, 1, step=1)
    pass_time(clock, 4000, step=1000)

    assert (fresh(sandbox).billed_seconds, fresh(sandbox).state) == (seconds, "stopped")


def test_a_budget_can_be_lowered_and_raised_again_and_again(team, clock, fake_host):
    sandbox = create(team.admin)

    for amount, lease in [("0.006", 100), ("9", 900)] * 2:
        set_budget(actor=team.finance, amount=Decimal(amount))
        sweeps.sweep()
        assert fake_host.runs[sandbox.run_id].lease_seconds == lease


def test_credit_that_expired_while_reserved_goes_when_the_reservation_shrinks(team, clock):
    clock.move_to(2027, 3, 31, 23, 59)
    begin(team.workspace)
    clock.advance(100)

    set_budget(actor=team.finance, amount=Decimal(0))

    assert balance_of(team.workspace).allowance == to_nanos("7.206")


def test_traffic_shrinks_the_reservations_under_a_spend_cap_in_every_workspace(team):
    token = Api(team.admin, spend_cap=Decimal("0.12")).token
    capped = [begin(where, token_id=token.id) for where in (team.workspace, team.outsider.workspace)]
    other = begin(team.workspace)

    meters.charge_traffic(
        team.workspace.id,
        DRIVE,
        read_bytes=40 * 10**9,
        written_bytes=0,
        since=timezone.now(),
        token_id=token.id,
    )

    stored = [Hold.objects.get(id=hold.id) for hold in (*capped, other)]
    assert [(hold.covered_seconds, hold.short) for hold in stored] == [
        (500, "token"),
        (500, "token"),
        (900, ""),
    ]


def test_storage_shrinks_the_reservations_under_a_budget(team, clock):
    meters.record_size(team.workspace.id, DRIVE, 744 * 10**9, token_id=None)
    set_budget(actor=team.finance, amount=Decimal("0.08"))
    clock.advance(3600)
    begin(team.workspace)

    meters.charge_storage(DRIVE.id)

    assert spent_and_reserved(team) == to_nanos("0.08")


def test_a_renewal_shrinks_a_reservation_that_has_come_to_pass_the_budget(team):
    hold = begin(team.workspace)
    Wallet.objects.update(monthly_budget=to_nanos("0.03"))

    holds.renew_holds({hold: 300})

    assert hold.covered_seconds == 500


def budget_of(team):
    return Wallet.objects.get(pk=team.workspace.id).monthly_budget


def test_the_budgets_field_shows_it_and_only_its_own_button_removes_it(team):
    browser = browser_of(team.finance)
    form = form_on(browser, "/w/acme/billing/", "budget")

    sent = [browser.post("/w/acme/billing/budget", form | {"amount": text}) for text in ("40", "40", "")]

    assert (budget_of(team), [each.status_code for each in sent]) == (to_nanos("40"), [302, 302, 400])
    assert form_on(browser, "/w/acme/billing/", "budget")["amount"] == "40.00"
    browser.post("/w/acme/billing/budget/remove")
    assert budget_of(team) is None


def test_an_old_tab_does_not_overwrite_a_newer_budget(team):
    browser = browser_of(team.finance)
    form = form_on(browser, "/w/acme/billing/", "budget")
    set_budget(actor=team.owner, amount=Decimal(10))

    assert browser.post("/w/acme/billing/budget", form | {"amount": "40"}).status_code == 409
    assert budget_of(team) == to_nanos("10")
