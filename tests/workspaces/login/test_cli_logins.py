"""The CLI's login, which a person approves or denies in a browser."""

from django.test import Client

from tests.support.team import browser_of
from workspaces.models import ApiToken


def post(path, **body):
    return Client().post(f"/api/v1{path}", body, "application/json")


def test_a_login_gives_its_token_once_and_only_when_approved(team):
    login = post("/logins", machine="laptop").json()
    assert post("/logins/token", secret=login["secret"]).json() == {"state": "pending", "token": None}

    browser_of(team.member).post(
        "/cli", {"code": login["code"].lower().replace("-", " "), "answer": "approve"}
    )

    assert post("/logins/token", secret=login["code"]).status_code == 404
    assert post("/logins/token", secret=login["secret"]).json()["state"] == "approved"
    assert post("/logins/token", secret=login["secret"]).status_code == 404
    assert ApiToken.objects.get().user == team.member.user


def test_a_login_can_be_denied_and_expires(clock, team):
    denied, late = (post("/logins", machine="laptop").json() for _ in range(2))
    browser_of(team.member).post("/cli", {"code": denied["code"], "answer": "deny"})
    assert post("/logins/token", secret=denied["secret"]).status_code == 403

    clock.advance(600)
    assert b"No login is waiting" in browser_of(team.member).post("/cli", {"code": late["code"]}).content
