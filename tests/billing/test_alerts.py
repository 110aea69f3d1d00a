"""Alerts about credit and the budget."""

from decimal import Decimal

import pytest

from billing import sweeps
from billing.budgets.actions import set_budget
from billing.metering import holds
from billing.models import Alert
from common.errors import ApiError
from sandboxes.hosts.sizes import make_default
from tests.support.money import begin, post, spend
from tests.support.team import OPERATOR, Api, Team, browser_of
from tests.support.waiting import at_once

pytestmark = pytest.mark.usefixtures("clock")


def alerts_of(actor):
    return Api(actor).call("GET", "/billing/balance").json()["alerts"]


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
    assert alerts_of(team.finance)
    post(team.workspace, "grant", 50)
    assert alerts_of(team.finance) == []


def test_credit_that_pays_for_no_start_has_run_out(team, clock):
    spend(clock, team.workspace, 15000, "16vcpu-64gb")

    post(team.workspace, "refund", "0.999")

    assert alerts_of(team.finance)[0].startswith("Credit has run out.")


def test_the_last_credit_is_emailed_when_reserved_and_when_spent_and_the_alert_outlasts_the_month(
    clock, database, settings, mailoutbox
):
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 0, "0.06"
    team = Team.found()

    spend(clock, team.workspace, 1000)
    sweeps.email_alerts()
    clock.move_to(2027, 4, 2)

    assert [mail.subject for mail in mailoutbox] == [
        "acme: The last credit is reserved",
        "acme: Credit has run out",
    ]
    assert alerts_of(team.finance)[0].startswith("There is too little credit")


def test_a_budget_below_what_is_spent_says_so_at_once(team, clock, mailoutbox):
    spend(clock, team.workspace, 1600)

    set_budget(actor=team.finance, amount=Decimal("0.05"))
    sweeps.email_alerts()

    assert [mail.subject for mail in mailoutbox] == ["acme: The budget of $0.05 for March is reached"]


def test_a_budget_is_reached_once_too_little_is_left_for_any_start(team, clock):
    spend(clock, team.workspace, 1600)

    set_budget(actor=team.finance, amount=Decimal("0.10"))

    assert "is reached" in alerts_of(team.finance)[0]


def test_an_alert_about_what_is_reserved_ends_when_that_is_released(team, clock):
    set_budget(actor=team.finance, amount=Decimal("0.075"))
    hold = begin(team.workspace)
    clock.advance(400)
    holds.renew_holds({hold: 400})
    assert "is reserved" in alerts_of(team.finance)[0]

    holds.close_hold(hold, 400)

    assert "is reserved" not in alerts_of(team.finance)[0]


def test_an_alert_that_cannot_be_sent_is_tried_again_for_a_day(team, clock, settings, mailoutbox):
    set_budget(actor=team.finance, amount=Decimal(0))
    working = settings.EMAIL_BACKEND
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", 9
    sweeps.email_alerts()
    assert Alert.objects.get().emailed_at is None

    settings.EMAIL_BACKEND = working
    clock.advance(86401)
    sweeps.email_alerts()

    assert not mailoutbox


@pytest.mark.parametrize(("budget", "running"), [("0.02", 0), ("0.04", 0), ("0.15", 2)])
def test_a_budget_that_refuses_a_usual_start_says_so(team, budget, running, mailoutbox):
    started = [begin(team.workspace) for _ in range(running)]

    set_budget(actor=team.finance, amount=Decimal(budget))
    sweeps.email_alerts()

    with pytest.raises(ApiError, match="budget"):
        begin(team.workspace)
    assert ["starting a 2vcpu-8gb sandbox needs $0.054" in alert for alert in alerts_of(team.finance)] == [
        True
    ]
    assert len(mailoutbox) == 1
    for hold in started:
        holds.close_hold(hold, 0)
    assert bool(alerts_of(team.finance)) != bool(running)


def test_the_alert_follows_the_default_size(team):
    set_budget(actor=team.finance, amount=Decimal("0.1"))
    assert alerts_of(team.finance) == []

    make_default(operator=OPERATOR, name="4vcpu-16gb")

    assert "4vcpu-16gb sandbox needs $0.108" in " ".join(alerts_of(team.finance))


def test_credit_that_refuses_a_usual_start_says_so(database, settings):
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 0, "0.04"

    assert "$0.04 is available" in " ".join(alerts_of(Team.found().finance))
