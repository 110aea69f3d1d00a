"""Renaming and closing a workspace, and its rule for signing in."""

from dataclasses import replace

import pytest
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret

from common.errors import ApiError
from tests.support.sandboxes import create, pass_time
from tests.support.team import OPERATOR, Api, ServiceApi, browser_of
from workspaces.administration.actions import change_workspace, lift_sign_in_rule


def with_second_factor(actor):
    TOTP.activate(actor.user, generate_totp_secret())
    return replace(actor, proofs=("two-factor",))


def test_a_former_name_goes_on_working_and_nobody_else_can_take_it(team):
    api = Api(team.owner)

    assert api.call("PATCH", "/workspace", {"name": "rival"}).status_code == 409
    assert api.call("PATCH", "/workspace", {"name": "Apex"}).json()["name"] == "apex"

    assert api.call("GET", "/me", **{"Sandglass-Workspace": "acme"}).json()["workspace"] == "apex"
    assert browser_of(team.member).get("/w/acme/sandboxes/", follow=True).context["workspace"].name == "apex"
    assert browser_of(team.outsider).get("/w/acme/sandboxes/").status_code == 404
    assert Api(team.outsider).call("POST", "/workspaces", {"name": "acme"}).status_code == 409


def test_closing_deletes_no_files_and_keeps_the_ledger(clock, team, fake_host):
    api, service, box = Api(team.owner), ServiceApi(team.owner, "admin"), create(team.admin)
    pass_time(clock, 100)

    assert "still has sandboxes (1)" in api.call("POST", "/workspace/close", {"name": "acme"}).text
    api.call("DELETE", f"/sandboxes/{box.id}")
    ledger = api.call("GET", "/billing/ledger").json()
    assert api.call("POST", "/workspace/close", {"name": "acme"}).status_code == 200

    clock.advance(40 * 86400)
    finance = Api(team.finance)
    assert (
        finance.call("GET", "/billing/ledger").json()["postings"][-len(ledger["postings"]) :]
        == ledger["postings"]
    )
    assert finance.call("GET", "/billing/statements/2027-03/pdf").status_code == 200
    assert "is closed" in api.call("POST", "/sandboxes", {}).text
    assert service.call("GET", "/me").status_code == 401
    assert browser_of(team.developer).get("/w/acme/sandboxes/").status_code == 404
    assert browser_of(team.owner).get("/w/acme/", follow=True).status_code == 200


def test_the_two_factor_rule_binds_sessions_and_tokens_but_not_service_accounts(team):
    old, service = Api(team.admin), ServiceApi(team.owner, "admin")
    with pytest.raises(ApiError, match="lock you out"):
        change_workspace(actor=team.owner, sign_in_rule="two-factor")

    change_workspace(actor=with_second_factor(team.owner), sign_in_rule="two-factor")
    new = Api(with_second_factor(team.admin))

    assert [each.call("GET", "/sandboxes").status_code for each in (old, new, service)] == [403, 200, 200]
    assert "second factor" in browser_of(team.member).get("/w/acme/sandboxes/").text
    assert browser_of(team.member).get("/account/").status_code == 200

    lift_sign_in_rule(operator=OPERATOR, workspace=team.workspace)
    assert old.call("GET", "/sandboxes").status_code == 200


def test_a_token_cannot_gain_a_proof_by_making_or_rotating_one(team):
    old, proven = Api(team.admin), Api(with_second_factor(team.admin))
    change_workspace(actor=with_second_factor(team.owner), sign_in_rule="two-factor")

    for path, body in (("/tokens", {"name": "new"}), (f"/tokens/{proven.token.id}/rotate", {})):
        assert old.call("POST", path, body).status_code == 403


def test_the_single_sign_on_rule_needs_a_provider_and_takes_no_other_proof(team, settings):
    owner = replace(team.owner, proofs=("single-sign-on",))
    settings.OIDC_URL = ""
    with pytest.raises(ApiError, match="no single sign-on"):
        change_workspace(actor=owner, sign_in_rule="single-sign-on")

    settings.OIDC_URL = "https://sso.example.com"
    change_workspace(actor=owner, sign_in_rule="single-sign-on")

    assert [
        Api(each).call("GET", "/sandboxes").status_code for each in (owner, with_second_factor(team.admin))
    ] == [200, 403]


def test_a_closed_workspace_takes_no_new_service_account_or_webhook(team):
    api = Api(team.owner)
    api.call("POST", "/workspace/close", {"name": "acme"})

    assert "is closed" in api.call("POST", "/service-accounts", {"name": "ci", "role": "admin"}).text
    assert "is closed" in api.call("POST", "/webhooks", {"url": "https://example.com/"}).text
