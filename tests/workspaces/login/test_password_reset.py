"""Resetting a password by email."""

import re


def test_the_email_leads_to_a_new_password(team, client, settings, mailoutbox):
    settings.SENDS_EMAIL = True
    client.post("/account/password/reset/", {"email": "member@example.com"})

    (mail,) = mailoutbox
    link = re.search(r"http\S+", mail.body)[0]
    assert (mail.subject, link in mail.alternatives[0].content) == ("Reset your Sandglass password", True)

    form = client.get(link).url
    client.post(form, {"password1": "correct horse battery", "password2": "correct horse battery"})
    team.member.user.refresh_from_db()
    assert team.member.user.check_password("correct horse battery")
