"""Service accounts, and rotating their tokens and people's."""

from decimal import Decimal

from django.test import Client

from tests.support.sandboxes import pass_time
from tests.support.team import Api, ServiceApi, browser_of
from workspaces.models import Invitation


def status_with(secret, path="/me"):
    return Client().get(f"/api/v1{path}", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_service_account_outlasts_the_person_and_the_token_that_made_it(team, fake_host):
    maker = Api(team.admin)
    made = maker.call("POST", "/service-accounts", {"name": "CI", "role": "developer"}).json()

    maker.call("DELETE", f"/tokens/{maker.token.id}")
    owner = Api(team.owner)
    owner.call("DELETE", "/members/admin@example.com")

    assert status_with(made["token"], "/sandboxes") == 200
    assert owner.call("GET", "/service-accounts").json()["service_accounts"][0]["token"] is None
    owner.call("DELETE", "/service-accounts/ci")
    assert status_with(made["token"]) == 401


def test_a_service_account_never_becomes_an_owner_or_a_person(team):
    owner, email = Api(team.owner), ServiceApi(team.owner, "admin").token.user.email

    assert owner.call("POST", "/service-accounts", {"name": "root", "role": "owner"}).status_code == 400
    assert owner.call("PUT", f"/members/{email}", {"role": "owner"}).status_code >= 400
    assert owner.call("POST", "/workspace/transfer", {"email": email}).status_code >= 400
    Api(team.outsider).call("POST", "/invitations", {"emails": email})
    assert not Invitation.objects.exists()
    assert email not in browser_of(team.owner).get("/w/acme/workspace/").text


def test_rotation_keeps_an_agents_sandboxes_and_what_it_has_spent(clock, team, fake_host):
    agent = Api(team.admin, scope="agent", spend_cap=Decimal("0.03"))
    agent.call("POST", "/sandboxes", {"name": "box", "size": "1vcpu-2gb"})
    pass_time(clock, 600)

    rotated = Api(team.admin).call("POST", f"/tokens/{agent.token.id}/rotate").json()
    pass_time(clock, 600)

    assert (status_with(agent.secret), rotated["id"], rotated["spend_cap"]) == (
        401,
        str(agent.token.id),
        "0.03",
    )
    box = (
        Client().get("/api/v1/sandboxes/box", headers={"Authorization": f"Bearer {rotated['token']}"}).json()
    )
    assert (box["state"], box["billed_seconds"]) == ("stopped", 1000)


def test_the_old_secret_works_for_its_grace_and_no_longer(clock, team):
    service = ServiceApi(team.owner, "member")

    new = (
        Api(team.owner).call("POST", f"/service-accounts/{service.token.name}/rotate", {"grace": "1h"}).json()
    )

    clock.advance(3599)
    assert (status_with(service.secret), status_with(new["token"])) == (200, 200)
    clock.advance(2)
    assert (status_with(service.secret), status_with(new["token"])) == (401, 200)


def test_a_token_cannot_prolong_itself_by_rotating(clock, team):
    api = Api(team.admin, expires_in="1d")
    clock.advance(80_000)

    secret = api.call("POST", f"/tokens/{api.token.id}/rotate").json()["token"]

    clock.advance(7000)
    assert status_with(secret) == 401
