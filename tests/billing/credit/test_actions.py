"""The operator's corrections and allowances."""

from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from billing.credit.actions import parse_expiry, set_allowance
from billing.wallets import balance_of
from common.errors import ApiError
from tests.support.money import post
from tests.support.team import OPERATOR, Api, browser_of
from workspaces.accounts.workspaces import create_own_workspace, create_workspace


def test_an_opposite_adjustment_is_no_repeat(team):
    post(team.workspace, "adjustment", "-0.50", reference="T-88")

    assert not post(team.workspace, "adjustment", "-0.50", reference="T-88")
    with pytest.raises(ApiError, match="Use a new one"):
        post(team.workspace, "adjustment", "0.50", reference="T-88")


def test_an_allowance_is_granted_at_once_only_in_a_month_that_has_had_none(team):
    workspace = create_own_workspace(name="own", founder=team.member.user, address=None)

    assert [set_allowance(operator=OPERATOR, workspace=workspace, minutes=n) for n in (100, 500)] == [
        True,
        False,
    ]
    assert balance_of(workspace).allowance == 100 * 3_600_000


@pytest.mark.parametrize("again", ["INV-9", " Inv-9 ", "ＩＮＶ－９", "inv - 9"])
def test_a_reference_is_the_same_however_it_is_typed(team, again):
    post(team.workspace, "grant", 5, reference="inv-9")

    assert not post(team.workspace, "grant", 5, reference=again)
    assert post(team.workspace, "grant", 5, reference="inv-90")


def test_a_grant_expires_after_a_day_at_a_time_or_never():
    assert parse_expiry("never") is None
    assert (
        parse_expiry("2027-03-31")
        == parse_expiry("2027-04-01T02:00+02:00")
        == datetime(2027, 4, 1, tzinfo=UTC)
    )


def test_the_allowance_shows_the_minutes_that_it_buys_at_todays_rate(clock, team):
    call_command("set_prices", rate="0.006")

    assert Api(team.finance).call("GET", "/billing/balance").json()["allowance_minutes"] == 1200
    assert "1,200 min at 1×" in browser_of(team.finance).get("/w/acme/billing/").text


def test_an_allowance_that_begins_after_a_rise_buys_its_minutes(clock, team):
    own = create_own_workspace(name="own", founder=team.member.user, address=None)
    call_command("set_prices", rate="0.006")

    set_allowance(operator=OPERATOR, workspace=own, minutes=500)
    new = create_workspace(name="new", owner=team.owner.user, operator=OPERATOR)

    assert [balance_of(each).allowance / 6_000_000 for each in (own, new)] == [500, 2000]
