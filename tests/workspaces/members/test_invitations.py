"""Invitations and signing up."""

import re

import pytest
from django.test import Client

from billing.wallets import balance_of
from common.errors import ApiError
from tests.support.live import PASSWORD
from tests.support.team import Api, browser_of
from workspaces.auth.actors import find_actor
from workspaces.members.emails import parse_addresses
from workspaces.members.invitations import invite
from workspaces.models import User, Workspace


@pytest.fixture
def outbox(settings, mailoutbox):
    settings.SENDS_EMAIL = True
    return mailoutbox


def link_in(message):
    return re.search(r"http\S+", message.body)[0]


def link_for(actor, email, role="member"):
    return invite(actor=actor, addresses=email, role=role, by_email=False).invited[0].link


@pytest.mark.parametrize(
    "text",
    [
        "a@example.com, o'b@example.org",
        "A@Example.com;o'b@example.org;",
        '"Last, First" <a@example.com>; "old@example.net" <o\'b@example.org>',
        "Name\tEmail\r\nFirst Last\ta@example.com\r\nÖther\to'b@example.org\r\n",
        "\ufeffmailto:a@example.com and 'o'b@example.org'.\u200b",
        "- [a@example.com](mailto:a@example.com)\n- <mailto:o'b@example.org|o'b@example.org>",
        '"a@example.com","o\'b@example.org"',
    ],
)
def test_a_list_is_read_as_people_have_it(text):
    assert parse_addresses(text).found == ["a@example.com", "o'b@example.org"]


def test_nobody_is_left_out_unnoticed():
    assert parse_addresses("Email\na@example.com, b.example.com").passed_over == ["Email", "b.example.com"]
    with pytest.raises(ApiError, match="'b@example' is not an email address"):
        parse_addresses("a@example.com, b@example")


def test_an_emailed_link_makes_an_account_once(team, outbox):
    answer = (
        Api(team.admin).call("POST", "/invitations", {"emails": "new@example.com member@example.com"}).json()
    )
    assert (answer["invitations"][0]["link"], answer["already_members"]) == (None, ["member@example.com"])
    assert outbox[0].subject == "Join acme on Sandglass"

    client, link = Client(), link_in(outbox[0])
    assert client.get(link).status_code == 200
    assert b"too short" in client.post(link, {"password": "short"}).content
    assert client.post(link, {"password": PASSWORD}, follow=True).request["PATH_INFO"] == "/w/acme/sandboxes/"
    assert Client().post(link, {"password": PASSWORD}).status_code == 404
    assert find_actor(User.objects.get(email="new@example.com"), "acme").role == "member"


def test_a_link_expires_and_is_replaced_by_a_new_one(clock, team):
    first, second = (link_for(team.admin, "new@example.com") for _ in range(2))
    assert [Client().get(link).status_code for link in (first, second)] == [404, 200]

    clock.advance(7 * 86400)
    assert Client().get(second).status_code == 404


def test_a_link_gives_nobody_an_existing_account(team):
    link = link_for(team.admin, "outsider@example.com", "finance")

    assert Client().post(link, {"password": PASSWORD}).status_code == 409
    assert browser_of(team.member).post(link).status_code == 403
    assert browser_of(team.outsider).post(link).status_code == 302
    assert find_actor(team.outsider.user, "acme").role == "finance"


def test_a_mail_server_that_is_down_leaves_links_to_copy(team, settings):
    settings.SENDS_EMAIL, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", 1
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"

    (invited,) = invite(actor=team.admin, addresses="new@example.com", role="member").invited

    assert Client().get(invited.link).status_code == 200


def test_a_password_reset_shuts_out_whoever_took_an_address_by_a_copied_link(team, outbox):
    squatter = Client()
    squatter.post(link_for(team.outsider, "victim@example.com"), {"password": PASSWORD})
    token = Api(find_actor(User.objects.get(email="victim@example.com"), None))

    victim = Client()
    victim.post("/account/password/reset/", {"email": "victim@example.com"})
    form = victim.get(link_in(outbox[0])).url
    victim.post(form, {"password1": "a better password", "password2": "a better password"})

    assert token.call("GET", "/me").status_code == 401
    assert squatter.get("/account/").status_code == 302
    assert Client().login(email="victim@example.com", password="a better password")


def test_signing_up_is_closed_unless_the_operator_opens_it(database, outbox, settings):
    client = Client()
    assert client.post("/account/signup/", {"email": "new@example.com"}).status_code == 403

    settings.OPEN_SIGN_UP = True
    client.post("/account/signup/", {"email": "new@example.com"})
    assert not User.objects.exists()
    arrival = client.post(link_in(outbox[0]), {"password": PASSWORD}, follow=True)
    assert arrival.request["PATH_INFO"] == "/new-workspace/"

    for name in ("first", "second"):
        client.post("/new-workspace/", {"name": name})
    assert [balance_of(each).available > 0 for each in Workspace.objects.order_by("name")] == [True, False]


def test_inviting_again_from_the_page_keeps_the_role_and_replaces_the_link(team, outbox):
    (first,) = invite(actor=team.admin, addresses="new@example.com", role="finance", by_email=False).invited

    page = browser_of(team.admin).post(f"/w/acme/workspace/invitations/{first.invitation.id}/again").text

    assert "with the finance role" in Client().get(re.search(r"/join/[\w-]+", page)[0]).text
    assert (Client().get(first.link).status_code, outbox) == (404, [])
