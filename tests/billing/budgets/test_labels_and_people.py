"""The budgets of labels and people."""

from decimal import Decimal

import pytest
from django.core import mail

from billing import sweeps
from billing.budgets.actions import set_budget
from billing.metering import meters
from billing.models import Budget
from billing.money import to_nanos
from billing.spending import Payer
from common.errors import ApiError
from tests.support.forms import form_on, submit
from tests.support.money import begin, spend
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once

pytestmark = pytest.mark.usefixtures("clock")

WEB = {"team": "web"}
BUDGETS = "/w/acme/billing/budgets/"


@pytest.mark.parametrize("whose", [{"label": " Team = web "}, {"person": "Admin@example.com"}])
def test_a_budget_stops_its_own_runs_to_the_second_and_lifts_with_the_month(team, clock, fake_host, whose):
    set_budget(actor=team.finance, amount=Decimal("0.12"), **whose)
    capped, other = create(team.admin, labels=WEB), create(team.owner, labels={"team": "data"})

    pass_time(clock, 2400, step=200)

    key = Budget.objects.get().key
    assert (fresh(capped).billed_seconds, fresh(capped).cost) == (2000, to_nanos("0.12"))
    assert fresh(capped).reason == f"It used up the monthly budget for {key}. Its files are kept."
    assert fresh(other).state == "running"
    refused = Api(team.admin).call("POST", "/sandboxes", {"labels": WEB}).json()
    assert (refused["code"], f"budget for {key} is left" in refused["message"]) == ("spend_cap_reached", True)
    with pytest.raises(ApiError, match="Storage costs money"):
        meters.require_credit(Payer(team.workspace.id, None, "admin@example.com", WEB))
    clock.move_to(2027, 4, 1)
    assert begin(team.workspace, labels=WEB)


def test_a_budget_set_during_runs_takes_back_what_they_had_reserved(team, clock, fake_host):
    boxes = [create(actor, labels=WEB) for actor in (team.admin, team.owner)]
    pass_time(clock, 100, step=50)

    set_budget(actor=team.finance, amount=Decimal("0.024"), label="team=web")
    pass_time(clock, 300, step=50)

    assert [(fresh(box).state, fresh(box).billed_seconds) for box in boxes] == [("stopped", 200)] * 2


def test_the_tightest_of_a_runs_budgets_decides(team, clock, fake_host):
    set_budget(actor=team.finance, amount=Decimal("0.30"))
    set_budget(actor=team.finance, amount=Decimal("0.12"), label="team=web")
    set_budget(actor=team.finance, amount=Decimal("0.06"), label="project=shop")
    box = create(team.admin, labels={**WEB, "project": "shop"})

    pass_time(clock, 1400, step=200)

    assert (fresh(box).billed_seconds, "project=shop" in fresh(box).reason) == (1000, True)


def test_starts_at_the_same_moment_cannot_pass_it(team):
    set_budget(actor=team.finance, amount=Decimal("0.06"), label="team=web")

    results = at_once(*[lambda: begin(team.workspace, labels=WEB)] * 4)

    assert sum(isinstance(result, ApiError) for result in results) == 3


def test_each_share_of_it_is_told_once(team, clock):
    set_budget(actor=team.finance, amount=Decimal("0.30"), label="team=web")
    for seconds in (2500, 100, 1500):
        spend(clock, team.workspace, seconds, labels=WEB)
        sweeps.check_spending()
        sweeps.email_alerts()

    assert [message.subject for message in mail.outbox] == [
        f"acme: {share}% of the budget of $0.30 for team=web in March is spent" for share in (50, 80)
    ]
    assert "80% of the budget" in browser_of(team.finance).get("/w/acme/billing/").text


def test_the_api_lists_sets_and_removes_them(team, clock):
    api = Api(team.finance)
    spend(clock, team.workspace, 1000, labels=WEB)

    def put(**body):
        return api.call("PUT", "/billing/budget", body)

    assert put(amount="5", label="team=web").json()["monthly_budget"] is None
    assert api.call("GET", "/billing/budgets").json()["budgets"] == [
        {"label": "team=web", "person": None, "amount": "5.00", "spent": "0.06"}
    ]
    for wrong in (
        {"label": "web"},
        {"label": ""},
        {"person": "nobody@example.com"},
        {"label": "a=b", "person": "c"},
    ):
        assert put(amount="5", **wrong).status_code == 400
    put(amount=None, label="team=web")
    assert not Budget.objects.exists()


def test_the_page_never_replaces_a_budget_that_it_did_not_show(team):
    finance = browser_of(team.finance)
    submit(finance, f"{BUDGETS}?label=team%3Dweb", "new-budget", amount="5")
    stale = form_on(finance, BUDGETS, f"budget-{Budget.objects.get().pk}")
    set_budget(actor=team.owner, amount=Decimal(7), label="team=web")

    assert finance.post("/w/acme/billing/budget", stale | {"amount": "6"}).status_code == 409
    assert submit(finance, BUDGETS, "new-budget", label="Team=web", amount="9").status_code == 409
    assert Budget.objects.get().amount == to_nanos("7")
