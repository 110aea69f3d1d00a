"""Limiting a sandbox to members, asking for a start, and starting on connect."""

import pytest

from sandboxes.lifecycle.actions import stop_sandbox
from tests.support.forms import submit
from tests.support.sandboxes import create, fresh
from tests.support.team import Api, browser_of

pytestmark = pytest.mark.usefixtures("fake_host")


def test_a_restricted_sandbox_is_hidden_from_other_members(team):
    create(team.admin, name="theirs", only=["owner@example.com"])
    create(team.admin, name="mine", only=["Member@example.com, owner@example.com"])
    member = Api(team.member)

    assert [each["name"] for each in member.call("GET", "/sandboxes").json()["sandboxes"]] == ["mine"]
    assert member.call("POST", "/sandboxes/theirs/commands", {"command": "true"}).status_code == 404
    assert Api(team.admin).call("GET", "/sandboxes/theirs").status_code == 200
    assert (
        Api(team.admin).call("PUT", "/sandboxes/mine/access", {"only": ["finance@example.com"]}).status_code
        == 400
    )


def test_a_member_asks_and_admins_see_it_until_the_start(team):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, name="box"))
    assert Api(team.member).call("POST", "/sandboxes/box/start").status_code == 403

    Api(team.member).call("POST", "/sandboxes/box/ask-to-start")

    assert "Start requested" in browser_of(team.admin).get("/w/acme/sandboxes/").text
    Api(team.admin).call("POST", "/sandboxes/box/start")
    assert fresh(sandbox).sharing.start_asked_by == ""


def test_a_members_command_starts_a_sandbox_that_starts_on_connect(team):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, name="box", start_on_connect=True))

    assert Api(team.member).call("POST", "/sandboxes/box/commands", {"command": "true"}).status_code == 201

    assert (fresh(sandbox).state, fresh(sandbox).reason) == ("running", "Started by member@example.com.")


def test_one_setting_changes_without_opening_a_restricted_sandbox(team):
    sandbox, admin = create(team.admin, name="box", only=["owner@example.com"]), Api(team.admin)

    admin.call("PUT", "/sandboxes/box/access", {"start_on_connect": True})
    submit(browser_of(team.admin), "/w/acme/sandboxes/box/access/", "sharing", only=[])

    assert (fresh(sandbox).sharing.is_restricted, fresh(sandbox).sharing.start_on_connect) == (True, True)
    assert admin.call("PUT", "/sandboxes/box/access", {"only": "everyone"}).json()["only"] is None


def test_following_a_link_to_its_patch_starts_no_sandbox(team):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, name="box", start_on_connect=True))

    assert browser_of(team.member).get("/w/acme/sandboxes/box/changes/patch").status_code == 409
    assert fresh(sandbox).state == "stopped"
