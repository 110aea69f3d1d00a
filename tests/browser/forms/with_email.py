"""The forms that only an installation with a mail server has."""

import re
import secrets

from tests.browser.forms.recipe import Recipe, audited
from tests.support.live import PASSWORD, Browser


def emails_sent(live):
    return len(live.emails)


def a_reset_link(live):
    live.manage("add-member", email := f"{secrets.token_hex(4)}@example.com")
    with Browser(live.url) as browser:
        browser.submit("/account/password/reset/", email=email)
    return {"link": re.search(r"http\S+", live.emails[-1])[0]}


def a_member(live):
    live.manage("add-member", "forgetful@example.com")


RECIPES = [
    Recipe(
        "sign-up",
        "/account/signup/",
        good={"Email": "new@example.com"},
        bad={"Email": "new"},
        effects=emails_sent,
        person="",
    ),
    Recipe(
        "account_reset_password",
        "/account/password/reset/",
        good={"Email": "forgetful@example.com"},
        bad={"Email": "forgetful"},
        effects=emails_sent,
        prepare=a_member,
        person="",
    ),
    Recipe(
        "account_reset_password_from_key",
        "{link}",
        good={"New password": PASSWORD, "New password (again)": PASSWORD},
        bad={"New password (again)": "different"},
        effects=audited("account.reset_password"),
        prepare=a_reset_link,
        person="",
    ),
]
