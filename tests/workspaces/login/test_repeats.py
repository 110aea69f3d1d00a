"""Sending a form twice while signed out. tests/browser/forms has the forms that need no email."""

import copy
import re

import pytest
from django.test import Client

from common.shared_redis import shared_redis
from tests.support.forms import form_on
from tests.support.live import PASSWORD
from tests.support.team import OPERATOR
from workspaces.login.links import issue_sign_in_link
from workspaces.login.repeats import KEEP_SECONDS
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
        0 < shared_redis().ttl(name) <= KEEP_SECONDS for name in shared_redis().keys("*submission:*")
    ] == [True]
