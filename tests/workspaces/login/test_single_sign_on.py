"""OpenID Connect, with a real Gitea as the provider."""

import html
import itertools
import re

import pytest
from django.test import Client

from tests.support import gitea as provider
from tests.support.live import PASSWORD, Browser
from tests.support.team import Api
from workspaces.accounts.actions import ensure_user
from workspaces.auth.actors import find_actor
from workspaces.members.invitations import invite
from workspaces.models import User

_numbers = itertools.count()


@pytest.fixture
def name(gitea, settings, database):
    """Of a new person at the provider."""
    callback = "http://testserver/account/oidc/sso/callback/"
    app = gitea.post(
        "/user/applications/oauth2", name="Sandglass", redirect_uris=[callback], confidential_client=True
    )
    details = {"client_id": app["client_id"], "secret": app["client_secret"]}
    settings.OIDC_URL = gitea.url
    terms = {"server_url": gitea.url, "oauth_pkce_enabled": True}
    settings.SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {"APPS": [{"provider_id": "sso", "settings": terms, **details}]}
    }
    gitea.add_user(person := f"person{next(_numbers)}")
    return person


def sign_in(gitea, name, next="/"):
    client, there = Client(), Browser(gitea.url)
    there.post(
        "/user/login",
        data={"user_name": name, "password": provider.PASSWORD, **hidden_fields(there.get("/user/login"))},
    )
    answer = there.get(client.post("/account/oidc/sso/login/", {"next": next}).url, follow_redirects=False)
    if not answer.is_redirect:
        answer = there.post(
            "/login/oauth/grant", data={**hidden_fields(answer), "granted": "true"}, follow_redirects=False
        )
    return client, client.get(answer.headers["Location"], follow=True)


def hidden_fields(page):
    return {
        name: html.unescape(value)
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    }


def test_someone_invited_joins_and_is_known_after_their_address_changes(team, gitea, name):
    link = invite(actor=team.admin, addresses=f"{name}@example.com", role="member").invited[0].link
    path = link[link.index("/join") :]
    assert b"Continue with single sign-on" in Client().get(path).content

    client, arrival = sign_in(gitea, name, next=path)
    client.post(arrival.request["PATH_INFO"])
    gitea.api.patch(
        f"/admin/users/{name}", json={"login_name": name, "email": f"{name}@example.org"}
    ).raise_for_status()

    assert sign_in(gitea, name)[1].request["PATH_INFO"] == "/w/acme/sandboxes/"


def test_a_stranger_is_refused_unless_sign_up_is_open(gitea, name, settings):
    assert b"has no account here" in sign_in(gitea, name)[1].content
    assert not User.objects.exists()

    settings.OPEN_SIGN_UP = True
    assert sign_in(gitea, name)[1].request["PATH_INFO"] == "/new-workspace/"


def test_whoever_took_the_address_by_a_copied_link_is_shut_out(team, gitea, name):
    squatter, email = Client(), f"{name}@example.com"
    squatter.post(
        invite(actor=team.outsider, addresses=email, role="member").invited[0].link, {"password": PASSWORD}
    )
    token = Api(find_actor(ensure_user(email), None))

    assert sign_in(gitea, name)[1].status_code == 200
    assert (token.call("GET", "/me").status_code, squatter.get("/account/").status_code) == (401, 302)


def test_a_provider_that_is_down_or_a_forged_answer_gets_a_clear_page(name, settings):
    assert b"did not finish" in Client().get("/account/oidc/sso/callback/?code=forged&state=forged").content

    settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"][0]["settings"]["server_url"] = (
        "http://127.0.0.1:1"
    )
    assert b"did not finish" in Client().post("/account/oidc/sso/login/").content
