"""What a token has made ends with it, and an account's credentials can always be revoked."""

import importlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from django.apps import apps
from django.test import Client

from common.errors import ApiError
from tests.support.team import OPERATOR, Api, browser_of
from tests.support.waiting import at_once
from workspaces.auth.actors import Actor
from workspaces.login.recovery import recover_account
from workspaces.members.actions import give_role, remove_member
from workspaces.members.invitations import invite
from workspaces.models import ApiToken, AuditEvent, Invitation, SshKey
from workspaces.ssh_keys.actions import add_key, usable_key
from workspaces.tokens.actions import issue_token, revoke_token


def public_key(name):
    key = Ed25519PrivateKey.from_private_bytes(name.encode().ljust(32)).public_key()
    return f"{key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()} {name}"


def through(actor, token):
    return Actor(actor.user, actor.workspace, actor.role, token)


def child_of(client, actor):
    return Api(through(actor, client.token))


def works(client):
    return client.call("GET", "/me").status_code == 200


@pytest.fixture
def family(team):
    """A login, the token that it made, and the token, key and invitation which that one made."""
    login = Api(team.admin, is_login=True)
    child = child_of(login, team.admin)
    grandchild = child_of(child, team.admin)
    child.call("POST", "/ssh-keys", {"public_key": public_key("runner")})
    child.call("POST", "/invitations", {"emails": "alias@example.com"})
    return login, child, grandchild


@pytest.mark.parametrize("way", ["api", "page", "logout"])
def test_what_a_token_made_is_revoked_with_it_and_nothing_else_is(team, family, way):
    login, other = family[0], Api(team.admin)
    other.call("POST", "/ssh-keys", {"public_key": public_key("laptop")})
    invite(actor=team.admin, addresses="friend@example.com", role="member")

    if way == "page":
        browser = browser_of(team.admin)
        words = "the tokens tests and tests, the SSH key runner and 1 open invitation"
        assert words in browser.get("/account/tokens/").text
        assert words in browser.post(f"/account/tokens/{login.token.id}/revoke", follow=True).text
    else:
        request = ("POST", "/logout") if way == "logout" else ("DELETE", f"/tokens/{login.token.id}")
        answer = (login if way == "logout" else other).call(*request).json()
        assert [works(client) for client in family] == [False] * 3
        assert answer["dependents"] == {"tokens": ["tests"] * 2, "ssh_keys": ["runner"], "invitations": 1}

    assert [works(client) for client in (*family, other)] == [False, False, False, True]
    assert [key.name for key in SshKey.objects.all()] == ["laptop"]
    assert [each.email for each in Invitation.objects.all()] == ["friend@example.com"]
    logged = AuditEvent.objects.filter(detail__with_token=str(login.token.id))
    assert sorted(logged.values_list("action", flat=True)) == [
        "invitation.withdraw",
        "ssh_key.remove",
        "token.revoke",
        "token.revoke",
    ]


def test_revoking_a_token_leaves_the_one_that_made_it(family):
    login, child, _ = family

    login.call("DELETE", f"/tokens/{child.token.id}")

    assert [works(client) for client in family] == [True, False, False]


@pytest.mark.parametrize(
    "make",
    [
        lambda actor: issue_token(actor=actor, name="late"),
        lambda actor: add_key(actor=actor, text=public_key("late")),
        lambda actor: invite(actor=actor, addresses="late@example.com", role="admin"),
    ],
    ids=["token", "key", "invitation"],
)
def test_a_request_that_is_under_way_makes_nothing_that_escapes(team, make):
    for _ in range(5):
        token = Api(team.admin).token
        at_once(
            lambda token=token: make(through(team.admin, token)),
            lambda token=token: revoke_token(actor=team.admin, token=token),
        )
    with pytest.raises(ApiError, match="revoked"):
        make(through(team.admin, token))

    assert not ApiToken.objects.filter(revoked_at=None).exists()
    assert (SshKey.objects.count(), Invitation.objects.count()) == (0, 0)


def test_a_key_and_an_invitation_expire_with_their_token(clock, team):
    brief = Api(team.admin, expires_in="1h")
    key = brief.call("POST", "/ssh-keys", {"public_key": public_key("runner")}).json()
    link = brief.call("POST", "/invitations", {"emails": "a@example.com"}).json()["invitations"][0]["link"]
    assert (usable_key(key["fingerprint"]).user, Client().get(link).status_code) == (team.admin.user, 200)

    clock.advance(3600)

    assert Client().get(link).status_code == 404
    with pytest.raises(ApiError):
        usable_key(key["fingerprint"])
    assert "Expired" in browser_of(team.admin).get("/account/ssh-keys/").text


def test_adding_a_key_again_can_lengthen_its_life_and_never_shortens_it(clock, team):
    brief, lasting = Api(team.admin, expires_in="1h"), Api(team.admin, expires_in="never")

    def expiry_after_adding(client):
        return client.call("POST", "/ssh-keys", {"public_key": public_key("laptop")}).json()["expires_at"]

    assert [expiry_after_adding(each) for each in (brief, lasting, brief)] == [
        "2027-03-10T13:00:00Z",
        None,
        None,
    ]

    browser_of(team.admin).post("/account/ssh-keys/", {"key": public_key("laptop")})
    expiry_after_adding(lasting)
    for client in (brief, lasting):
        client.call("DELETE", f"/tokens/{client.token.id}")
    assert SshKey.objects.exists()


def test_recovering_an_account_withdraws_its_invitations(team, family):
    recover_account(operator=OPERATOR, user=team.admin.user, revoke=True)

    assert not Invitation.objects.exists()


def test_the_migration_learns_from_the_audit_log_what_each_token_made(team, family):
    other = Api(team.admin)
    ApiToken.objects.update(parent=None)
    SshKey.objects.update(token=None, expires_at=None)
    Invitation.objects.update(token=None)

    importlib.import_module("workspaces.migrations.0004_find_makers").find_makers(apps, None)

    answer = other.call("DELETE", f"/tokens/{family[0].token.id}").json()
    assert answer["dependents"] == {"tokens": ["tests"] * 2, "ssh_keys": ["runner"], "invitations": 1}
    assert works(other)


@pytest.fixture
def removed(team):
    """The login of someone who has a key too, and is now in no workspace."""
    login = Api(team.member, is_login=True)
    add_key(actor=team.member, text=public_key("laptop"))
    remove_member(actor=team.owner, email="member@example.com")
    return login


def test_someone_in_no_workspace_revokes_tokens_and_keys_on_the_account_page(team, removed):
    browser = browser_of(team.member)
    assert all(f'href="/account/{tab}/"' in browser.get("/account/").text for tab in ("tokens", "ssh-keys"))
    assert removed.token.hint in browser.get("/account/tokens/").text
    assert "laptop" in browser.get("/account/ssh-keys/").text

    browser.post(f"/account/tokens/{removed.token.id}/revoke")
    browser.post(f"/account/ssh-keys/{SshKey.objects.get().id}/remove")
    give_role(operator=OPERATOR, workspace=team.workspace, user=team.member.user, role="member")

    assert not works(removed)
    assert not SshKey.objects.exists()


def test_someone_in_no_workspace_does_the_same_from_the_cli(removed):
    def call(method, path):
        """The CLI goes on naming the workspace of its saved login."""
        response = removed.call(method, path, **{"Sandglass-Workspace": "acme"})
        assert response.status_code == 200, response.text
        return response.json()

    assert call("GET", "/workspaces") == {"workspaces": []}
    assert [token["id"] for token in call("GET", "/tokens")["tokens"]] == [str(removed.token.id)]
    call("DELETE", f"/ssh-keys/{call('GET', '/ssh-keys')['ssh_keys'][0]['id']}")
    assert call("POST", "/logout")["revoked"]

    assert removed.call("GET", "/tokens").status_code == 401
    assert {event.action for event in AuditEvent.objects.filter(workspace=None)} == {
        "ssh_key.remove",
        "token.revoke",
    }
