"""API tokens and one-time sign-in links. Only their hashes are stored."""

import hashlib
import secrets
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.models import ApiToken, SignInLink, User
from workspaces.refusals import Refusal

TOKEN_PREFIX = "sgl_"
MAX_TOKENS = 100
LINK_LIFETIME = timedelta(hours=24)

_LAST_USE_PRECISION = timedelta(minutes=1)


@transaction.atomic
def issue_token(*, actor: Actor, name: str, spend_cap: Decimal | None = None) -> tuple[ApiToken, str]:
    """Returns the token and its secret, which cannot be had again."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise Refusal("invalid", "Name the token in one line of up to 100 characters.", field="name")
    if actor.user.tokens.filter(revoked_at=None).count() >= MAX_TOKENS:
        raise Refusal("conflict", f"You have {MAX_TOKENS} tokens, the most there can be. Revoke one first.")

    secret = TOKEN_PREFIX + secrets.token_hex(24)
    token = ApiToken.objects.create(
        user=actor.user, name=name, digest=_digest(secret), hint=secret[:10], spend_cap=spend_cap
    )
    audit(actor, "token.create", token)
    return token, secret


@transaction.atomic
def revoke_token(*, actor: Actor, token_id: UUID) -> None:
    token = actor.user.tokens.select_for_update().filter(id=token_id, revoked_at=None).first()
    if token is None:
        raise Refusal("not_found", "You have no such token. It may be revoked already.")

    token.revoked_at = timezone.now()
    token.save(update_fields=["revoked_at"])
    audit(actor, "token.revoke", token)


def authenticate(authorization: str) -> ApiToken:
    """Takes the value of an Authorization header."""
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal(
            "unauthorized", "Send a token as `Authorization: Bearer TOKEN`. Make one on your Account page."
        )

    usable = ApiToken.objects.filter(revoked_at=None, user__is_active=True).select_related("user")
    token = usable.filter(digest=_digest(secret.strip())).first()
    if token is None:
        raise Refusal(
            "unauthorized", "That token is unknown or revoked. Make a new one on your Account page."
        )

    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        ApiToken.objects.filter(id=token.id).update(last_used_at=now)
    return token


def issue_sign_in_link(user: User) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(expires_at__lt=timezone.now()).delete()
    SignInLink.objects.create(user=user, digest=_digest(secret), expires_at=timezone.now() + LINK_LIFETIME)
    return f"{settings.PUBLIC_URL}{reverse('sign_in_link', args=[secret])}"


def redeem_sign_in_link(secret: str) -> User:
    links = SignInLink.objects.filter(
        digest=_digest(secret), expires_at__gt=timezone.now(), user__is_active=True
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


def _digest(secret: str) -> str:
    # The secrets are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
