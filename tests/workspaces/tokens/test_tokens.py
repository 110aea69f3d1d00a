"""Tokens and their limits."""

from decimal import Decimal

import pytest

from tests.support.forms import form_on
from tests.support.team import OPERATOR, Api, browser_of
from workspaces.auth.actors import find_actor
from workspaces.members.actions import change_role, give_role, remove_member
from workspaces.models import ApiToken, IdempotentRequest


def test_a_token_expires_and_makes_none_that_outlasts_it(clock, team):
    parent = Api(team.admin, expires_in="1h")
    child = parent.call("POST", "/tokens", {"name": "child", "expires_in": "never"}).json()
    assert (child["token"][:4], child["expires_at"]) == ("sgl_", "2027-03-10T13:00:00Z")
    assert "token" not in parent.call("GET", "/tokens").json()["tokens"][0]

    clock.advance(3600)
    assert "expired on 2027-03-10" in parent.call("GET", "/me").json()["message"]


@pytest.mark.parametrize(
    ("given", "expires_at"),
    [
        (30, "2027-03-10T12:00:30Z"),
        ("1w", "2027-03-17T12:00:00Z"),
        ("6mo", "2027-09-06T12:00:00Z"),
        ("1y", "2028-03-09T12:00:00Z"),
        ("2027-03-31", "2027-04-01T00:00:00Z"),
        ("2027-03-31T18:00+02:00", "2027-03-31T16:00:00Z"),
        (" Never ", None),
    ],
)
def test_an_expiry_is_a_duration_a_last_day_a_time_or_never(clock, team, given, expires_at):
    answer = Api(team.admin, expires_in="never").call("POST", "/tokens", {"name": "ci", "expires_in": given})

    assert answer.json()["expires_at"] == expires_at


@pytest.mark.parametrize(("given", "words"), [("6M", "ambiguous"), ("2027-03-09", "has passed")])
def test_an_unclear_or_past_expiry_makes_no_token(clock, team, given, words):
    answer = Api(team.admin).call("POST", "/tokens", {"name": "ci", "expires_in": given})

    assert words in answer.json()["message"]
    assert not ApiToken.objects.filter(name="ci").exists()


def test_a_token_follows_its_holders_role(team, fake_host):
    agent = Api(team.admin, scope="agent")
    assert agent.call("POST", "/sandboxes", {}).status_code == 201

    change_role(actor=team.owner, email="admin@example.com", role="member")
    assert agent.call("POST", "/sandboxes", {}).status_code == 403


def test_agents_see_only_their_own_sandboxes_even_with_one_key(team, fake_host):
    agents = [Api(team.admin, scope="agent") for _ in range(2)]
    made = [agent.call("POST", "/sandboxes", {}, **{"Idempotency-Key": "k"}).json()["id"] for agent in agents]

    assert [
        [box["id"] for box in agent.call("GET", "/sandboxes").json()["sandboxes"]] for agent in agents
    ] == [made[:1], made[1:]]


def test_only_a_full_token_leaves_its_workspace(team):
    give_role(operator=OPERATOR, workspace=team.outsider.workspace, user=team.admin.user, role="admin")
    there = find_actor(team.admin.user, "rival")

    for scope, status in (("full", 200), ("exec", 404)):
        client = Api(there, scope=scope)
        assert client.call("GET", "/me").json()["workspace"] == "rival"
        assert client.call("GET", "/me", **{"Sandglass-Workspace": "acme"}).status_code == status


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/tokens", {"name": "x"}),
        ("/invitations", {"emails": "a@example.com"}),
        ("/ssh-keys", {"public_key": ""}),
    ],
)
def test_a_spend_cap_cannot_be_got_round(team, path, body):
    assert "spend cap" in Api(team.owner, spend_cap=Decimal(1)).call("POST", path, body).json()["message"]


def test_a_repeated_request_gets_the_same_answer_and_creates_once(team):
    client, key = Api(team.admin), {"Idempotency-Key": "once"}

    first, second = (client.call("POST", "/tokens", {"name": "ci"}, **key).json() for _ in range(2))

    assert first == second
    assert ApiToken.objects.filter(name="ci").count() == 1
    assert first["token"] not in IdempotentRequest.objects.get().encrypted_answer
    assert client.call("POST", "/tokens", {"name": "other"}, **key).json()["code"] == "conflict"


def test_the_key_of_a_request_that_died_is_free_again_after_five_minutes(team, clock):
    client, key = Api(team.admin), {"Idempotency-Key": "once"}
    client.call("POST", "/tokens", {"name": "ci"}, **key)
    ApiToken.objects.filter(name="ci").delete()
    IdempotentRequest.objects.update(encrypted_answer="")

    assert "has not finished" in client.call("POST", "/tokens", {"name": "ci"}, **key).json()["message"]
    clock.advance(301)
    assert client.call("POST", "/tokens", {"name": "ci"}, **key).status_code == 201


def test_a_token_never_strays_into_another_workspace(team):
    api = Api(team.admin)
    give_role(operator=OPERATOR, workspace=team.outsider.workspace, user=team.admin.user, role="admin")

    remove_member(actor=team.owner, email="admin@example.com")

    assert "no longer in acme" in api.call("GET", "/sandboxes").json()["message"]
    assert api.call("GET", "/sandboxes", **{"Sandglass-Workspace": "rival"}).status_code == 200
    assert [each["name"] for each in api.call("GET", "/workspaces").json()["workspaces"]] == ["rival"]


def test_a_token_is_made_in_the_workspace_that_its_form_showed(team):
    give_role(operator=OPERATOR, workspace=team.outsider.workspace, user=team.admin.user, role="admin")
    browser = browser_of(team.admin)
    form = form_on(browser, "/account/tokens/", "new-token")

    browser.get("/w/rival/sandboxes/")
    browser.post("/account/tokens/", form | {"name": "ci", "scope": "exec"})

    assert team.admin.user.tokens.get().workspace == team.workspace
