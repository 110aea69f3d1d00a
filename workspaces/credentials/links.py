"""One-time sign-in links, which the operator makes."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from workspaces.credentials.digests import digest_of
from workspaces.models import SignInLink, User
from workspaces.refusals import Refusal

LINK_LIFETIME = timedelta(hours=24)


def issue_sign_in_link(user: User) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=timezone.now() + LINK_LIFETIME)
    return f"{settings.PUBLIC_URL}{reverse('sign_in_link', args=[secret])}"


def redeem_sign_in_link(secret: str) -> User:
    links = SignInLink.objects.filter(
        digest=digest_of(secret), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = links.select_related("user").first()
    # Of two requests at once, only one deletes the row.
    if link is None or not links.delete()[0]:
        raise Refusal(
            "not_found",
            "This sign-in link has been used or has expired. "
            "The operator can make another with `sandglass-server sign-in-link EMAIL`.",
        )
    return link.user
