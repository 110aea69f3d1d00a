"""Failed sign-ins in the audit log."""

import re

from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.test import Client

from tests.support.live import PASSWORD
from tests.support.team import browser_of
from workspaces.login.failures import MAX_A_DAY, record_failed_sign_in
from workspaces.models import AuditEvent


def failures():
    return AuditEvent.objects.filter(action="account.sign_in_failed").order_by("id")


def test_a_wrong_password_is_recorded_and_the_answer_does_not_say_whether_the_account_exists(team):
    def answer(email):
        page = Client().post("/account/login/", {"login": email, "password": "a wrong password"})
        return page.status_code, re.sub(rf"\w{{32,}}|{email}|data-now=\S+", "", page.text)

    assert answer("Member@example.com") == answer("nobody@example.com")

    (event,) = failures()
    assert (event.workspace, event.actor, event.address) == (team.workspace, "", "127.0.0.1")
    assert (
        "Refused a sign-in as <strong>member@example.com</strong>, because the password was wrong."
        in browser_of(team.owner).get("/w/acme/workspace/audit/").text
    )


def test_wrong_passwords_neither_flood_the_log_nor_hide_a_wrong_code(clock, team):
    for number in range(MAX_A_DAY + 5):
        record_failed_sign_in("member@example.com", factor="password", address=f"192.0.2.{number}")
    assert [event.detail["is_last"] for event in failures()] == [False] * (MAX_A_DAY - 1) + [True]

    user, client = team.member.user, Client()
    user.set_password(PASSWORD)
    user.save()
    TOTP.activate(user, generate_totp_secret())
    asked = client.post("/account/login/", {"login": user.email, "password": PASSWORD}).url
    client.post(asked, {"code": "wrong"})
    assert failures().last().detail["factor"] == "code"

    clock.advance(86400)
    record_failed_sign_in("member@example.com", factor="password", address=None)
    assert failures().count() == MAX_A_DAY + 2
