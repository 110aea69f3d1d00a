"""Sending a form twice while signed out. tests/browser/forms has the forms that need no email."""

import copy
import re
from types import SimpleNamespace

import pytest
import redis
from django.test import Client

from common.shared_redis import shared_redis
from tests.support.forms import form_on, submit
from tests.support.live import PASSWORD
from tests.support.team import OPERATOR, browser_of
from workspaces.login import repeats
from workspaces.login.links import issue_sign_in_link
from workspaces.members.invitations import invite
from workspaces.models import AuditEvent


@pytest.fixture
def outbox(settings, mailoutbox):
    settings.SENDS_EMAIL = settings.OPEN_SIGN_UP = True
    return mailoutbox


def twin_of(browser):
    """The same browser, if the answer to its next request never arrives."""
    twin = Client()
    twin.cookies = copy.deepcopy(browser.cookies)
    return twin


def send_twice(browser, path, form_id, **values):
    form = form_on(browser, path, form_id) | values
    return twin_of(browser).post(path, form), browser.post(path, form)


def link_in(message):
    return re.search(r"http\S+", message.body)[0]


def test_signing_up_twice_sends_one_link_that_works(database, outbox):
    answers = send_twice(Client(), "/account/signup/", "sign-up", email="new@example.com")

    assert all("Check your email" in answer.text for answer in answers)
    (message,) = outbox
    assert Client().get(link_in(message)).status_code == 200


def test_a_password_is_reset_once(team, outbox):
    browser = Client()
    send_twice(browser, "/account/password/reset/", "account_reset_password", email="member@example.com")
    (message,) = outbox

    path = browser.get(link_in(message)).url
    first, second = send_twice(
        browser, path, "account_reset_password_from_key", password1=PASSWORD, password2=PASSWORD
    )

    assert first["Location"] == second["Location"] == "/account/password/reset/key/done/"
    assert AuditEvent.objects.filter(action="account.reset_password").count() == 1


def test_someone_with_an_account_joins_once(team):
    link = invite(actor=team.admin, addresses="outsider@example.com", role="member").invited[0].link

    answers = send_twice(browser_of(team.outsider), link, "join")

    assert [answer["Location"] for answer in answers] == ["/w/acme/"] * 2


def test_a_sign_in_link_works_while_redis_is_down(team, monkeypatch):
    def fail(*_):
        raise redis.ConnectionError

    browser, link = Client(), issue_sign_in_link(team.member.user, operator=OPERATOR)
    monkeypatch.setattr(repeats, "cache", SimpleNamespace(add=fail))

    assert submit(browser, link, "sign-in-link").url == "/"


def test_only_the_same_browser_can_repeat_a_sign_in_and_not_for_long(team):
    browser, other = Client(), Client()
    link = issue_sign_in_link(team.member.user, operator=OPERATOR)
    form = form_on(browser, link, "sign-in-link")
    other.get(link)
    soon, after_signing_out = twin_of(browser), twin_of(browser)
    browser.post(link, form)

    def is_signed_in_by_a_repeat(client):
        client.post(link, form)
        return client.get("/account/").status_code == 200

    assert not is_signed_in_by_a_repeat(other)
    assert is_signed_in_by_a_repeat(soon)
    browser.post("/account/logout/")
    assert not is_signed_in_by_a_repeat(after_signing_out)

    # Redis expires the copy by its own clock.
    assert [
        0 < shared_redis().ttl(name) <= repeats.KEEP_SECONDS for name in shared_redis().keys("*submission:*")
    ] == [True]
