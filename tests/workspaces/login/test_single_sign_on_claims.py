"""Which account a provider's claims lead to."""

import importlib

import pytest
from allauth.socialaccount.models import SocialAccount
from django.apps import apps

from tests.support.openid import Provider

OWNER, MEMBER = "owner@example.com", "member@example.com"


@pytest.fixture
def provider(team, settings):
    with Provider(settings) as server:
        yield server


def test_an_equal_id_at_another_issuer_is_another_person(provider):
    assert provider.sign_in("old", sub="1", email=OWNER, email_verified=True) == OWNER

    assert provider.sign_in("new", sub="1", email="stranger@example.com", email_verified=True) is None
    assert provider.sign_in("new", sub="1", email=MEMBER, email_verified=True) == MEMBER
    assert provider.sign_in("new", sub="2", email=OWNER, email_verified=True) == OWNER
    assert provider.sign_in("old", sub="1") == OWNER


def test_the_migration_binds_a_link_to_the_issuer_that_it_was_last_used_with(team, provider, settings):
    claims = {"id_token": {"iss": f"{provider.url}/old", "sub": "1"}, "userinfo": {"sub": "1"}}
    SocialAccount.objects.create(user=team.owner.user, provider="sso", uid="1", extra_data=claims)
    settings.OIDC_URL = f"{provider.url}/new"

    importlib.import_module("workspaces.migrations.0005_bind_links_to_issuers").bind_links(apps, None)

    assert provider.sign_in("new", sub="1") is None
    assert provider.sign_in("old", sub="1") == OWNER


def test_two_answers_about_different_people_are_refused(provider):
    userinfo = {"sub": "2", "email": OWNER, "email_verified": True}

    assert provider.sign_in("any", sub="1", userinfo=userinfo) is None


@pytest.mark.parametrize(
    ("verified", "signed_in"),
    [(True, MEMBER), ("true", MEMBER), ("1", MEMBER), (False, None), ("0", None), (None, None)],
)
def test_entra_id_vouches_for_the_address_in_its_id_token(provider, verified, signed_in):
    userinfo = {"sub": "1", "email": OWNER}

    assert provider.sign_in("entra", sub="1", email=MEMBER, xms_edov=verified, userinfo=userinfo) == signed_in
