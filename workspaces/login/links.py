"""One-time sign-in links, which the operator creates."""

import secrets
from datetime import timedelta

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from common.errors import ApiError
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator
from workspaces.auth.digests import digest_of
from workspaces.models import SignInLink, User

LINK_LIFETIME = timedelta(hours=24)


def issue_sign_in_link(user: User, *, operator: Operator | None) -> str:
    """Returns a new sign-in link. Without an operator, the caller must write its own audit event."""
    if operator:
        audit_operator(operator, None, "account.sign_in_link", user)
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.create(user=user, digest=digest_of(secret), expires_at=timezone.now() + LINK_LIFETIME)
    return f"{settings.PUBLIC_URL}{reverse('sign_in_link', args=[secret])}"


def find_sign_in_link(secret: str) -> SignInLink:
    usable = SignInLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    if link := usable.filter(digest=digest_of(secret)).select_related("user").first():
        return link
    raise _gone()


def redeem_sign_in_link(link: SignInLink) -> User:
    # If two requests use the link at once, only one of them deletes the row.
    if not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        raise _gone()
    return link.user


def _gone() -> ApiError:
    advice = "The operator can make another with `sandglass-server sign-in-link EMAIL`."
    return ApiError("not_found", f"This sign-in link has been used or has expired. {advice}")
