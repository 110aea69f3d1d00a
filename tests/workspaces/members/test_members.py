"""Roles, leaving, and workspaces that people create."""

import pytest

from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes.sharing.actions import set_access
from tests.support.forms import form_on
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once
from workspaces.accounts import workspaces
from workspaces.auth.actors import find_actor
from workspaces.members import actions
from workspaces.members.invitations import invite


def roles(team):
    return {row.user.email.partition("@")[0]: row.role for row in team.workspace.memberships.all()}


def test_an_admin_manages_everyone_but_owners(team):
    actions.change_role(actor=team.admin, email=" Member@example.com", role="Finance")
    actions.remove_member(actor=team.admin, email="finance@example.com")

    for attempt in (
        lambda: actions.change_role(actor=team.admin, email="owner@example.com", role="member"),
        lambda: actions.change_role(actor=team.admin, email="admin@example.com", role="owner"),
        lambda: actions.remove_member(actor=team.admin, email="owner@example.com"),
        lambda: invite(actor=team.admin, addresses="friend@example.com", role="owner"),
    ):
        with pytest.raises(ApiError, match="needs the owner role"):
            attempt()
    assert roles(team) == {"owner": "owner", "admin": "admin", "developer": "developer", "member": "finance"}


def test_the_last_owner_stays_until_ownership_is_transferred(team):
    for attempt in (
        lambda: actions.leave_workspace(actor=team.owner),
        lambda: actions.change_role(actor=team.owner, email="owner@example.com", role="admin"),
    ):
        with pytest.raises(ApiError, match="last owner"):
            attempt()

    actions.transfer_ownership(actor=team.owner, email="member@example.com")
    assert (roles(team)["owner"], roles(team)["member"]) == ("admin", "owner")
    actions.leave_workspace(actor=team.owner)
    assert "owner" not in roles(team)


def test_two_owners_who_remove_each_other_leave_one(team):
    actions.change_role(actor=team.owner, email="admin@example.com", role="owner")
    second = find_actor(team.admin.user, "acme")

    at_once(
        lambda: actions.remove_member(actor=team.owner, email="admin@example.com"),
        lambda: actions.remove_member(actor=second, email="owner@example.com"),
    )

    assert list(roles(team).values()).count("owner") == 1


def test_someone_removed_leaves_no_way_back(team, fake_host):
    invite(actor=team.admin, addresses="alias@example.com", role="admin")
    token = Api(team.member, scope="exec")
    sandbox = set_access(
        actor=team.admin, sandbox=create(team.admin), only=["member@example.com"], start_on_connect=False
    )

    for name in ("admin", "member"):
        actions.remove_member(actor=team.owner, email=f"{name}@example.com")

    assert not team.workspace.invitations.exists()
    assert token.call("GET", "/me").status_code == 401
    assert Api(team.owner).call("GET", f"/sandboxes/{sandbox}").json()["only"] == []


def test_more_workspaces_bring_no_more_free_credit(clock, team):
    made = [
        workspaces.create_own_workspace(name=f"side-{n}", founder=team.member.user, address=None)
        for n in range(2)
    ]
    clock.move_to(2027, 5, 1)

    assert [balance_of(workspace).available for workspace in made] == [0, 0]
    assert balance_of(team.workspace).available > 0


def test_an_old_page_does_not_overwrite_a_newer_role(team):
    browser, membership = browser_of(team.owner), team.workspace.memberships.get(user=team.member.user)
    form = form_on(browser, "/w/acme/workspace/", f"role-{membership.pk}")
    Api(team.admin).call("PUT", "/members/member@example.com", {"role": "finance"})

    answer = browser.post("/w/acme/workspace/members/role", form | {"role": "admin"})

    membership.refresh_from_db()
    assert (answer.status_code, membership.role) == (409, "finance")
