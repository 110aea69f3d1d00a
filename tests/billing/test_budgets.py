"""Budgets, spend caps and alerts."""

from decimal import Decimal

import pytest

from billing import sweeps
from billing.actions import set_budget
from billing.money import to_nanos
from tests.support.money import begin, post, spend
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once
from workspaces.refusals import Refusal

pytestmark = pytest.mark.usefixtures("clock")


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

    assert sum(isinstance(result, Refusal) for result in results) == 3


def test_only_owners_and_finance_set_budgets(team):
    with pytest.raises(Refusal, match="owner or finance"):
        set_budget(actor=team.admin, amount=Decimal(1))


def test_each_budget_alert_is_emailed_once_to_those_who_see_money(team, clock, mailoutbox):
    set_budget(actor=team.finance, amount=Decimal("1.00"))

    for _ in range(9):
        spend(clock, team.workspace, 1600)
        at_once(sweeps.email_alerts, sweeps.email_alerts)

    assert [mail.subject.split(": ")[1][:3] for mail in mailoutbox] == ["50%", "80%"]
    assert sorted(mailoutbox[0].to) == ["admin@example.com", "finance@example.com", "owner@example.com"]
    assert "80% of the budget" in browser_of(team.admin).get("/w/acme/sandboxes/").text


def test_the_low_credit_alert_stands_until_credit_is_added(team, clock, mailoutbox):
    for _ in range(2):
        spend(clock, team.workspace, 7800, "16vcpu-64gb")
    sweeps.email_alerts()

    assert [mail.subject for mail in mailoutbox if "low" in mail.subject]
    assert Api(team.finance).call("GET", "/billing/balance").json()["alerts"]
    post(team.workspace, "grant", 50)
    assert Api(team.finance).call("GET", "/billing/balance").json()["alerts"] == []
