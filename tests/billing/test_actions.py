"""The operator's corrections and allowances."""

import pytest

from billing.actions import set_allowance
from billing.credit.wallets import balance_of
from common.refusals import Refusal
from tests.support.money import post
from tests.support.team import OPERATOR
from workspaces.people.workspaces import create_own_workspace


def test_an_opposite_adjustment_is_no_repeat(team):
    post(team.workspace, "adjustment", "-0.50", reference="T-88")

    assert not post(team.workspace, "adjustment", "-0.50", reference="T-88")
    with pytest.raises(Refusal, match="Use a new one"):
        post(team.workspace, "adjustment", "0.50", reference="T-88")


def test_an_allowance_is_granted_at_once_only_in_a_month_that_has_had_none(team):
    workspace = create_own_workspace(name="own", founder=team.member.user, address=None)

    assert [set_allowance(operator=OPERATOR, workspace=workspace, minutes=n) for n in (100, 500)] == [
        True,
        False,
    ]
    assert balance_of(workspace).allowance == 100 * 3_600_000
