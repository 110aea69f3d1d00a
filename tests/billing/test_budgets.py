"""Budgets and spend caps."""

from decimal import Decimal

import pytest

from billing.actions import set_budget
from billing.money import to_nanos
from common.refusals import Refusal
from tests.support.money import begin
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api
from tests.support.waiting import at_once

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
