"""Gives a token its secret, for a person or for a service account. The caller checks who may, and audits it."""

import secrets
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from common.errors import ApiError, quoted
from common.names import clean_title
from common.quantities import is_never, parse_lifetime, parse_seconds
from workspaces.auth.digests import digest_of
from workspaces.auth.revocation import announce_revocation
from workspaces.models import ApiToken, Scope, User, Workspace

TOKEN_PREFIX = "sgl_"
DEFAULT_LIFETIME = "90d"
MAX_LIFETIME_SECONDS = 3650 * 86400
MAX_GRACE_SECONDS = 7 * 86400


def insert_token(
    user: User, workspace: Workspace, *, name: str, scope: str, **terms: Any
) -> tuple[ApiToken, str]:
    token = ApiToken(
        user=user, workspace=workspace, name=clean_title(name), scope=_parse_scope(scope), **terms
    )
    secret = _give_secret(token)
    token.save(force_insert=True)
    return token, secret


def replace_secret(token: ApiToken, *, grace: str | float | None, renews: bool = True) -> str:
    """The token stays the same row, so it keeps its sandboxes and its spending. It gets as long a life as before."""
    now, seconds = timezone.now(), parse_seconds(grace or 0, field="grace", least=0, most=MAX_GRACE_SECONDS)
    # The old secret must not outlive the expiry that it had.
    token.former_digest = token.digest if seconds else ""
    token.former_until = min(filter(None, (now + timedelta(seconds=seconds), token.expires_at)))
    if token.expires_at and renews:
        token.expires_at, token.renewed_at = (
            now + (token.expires_at - (token.renewed_at or token.created_at)),
            now,
        )

    secret = _give_secret(token)
    token.save(update_fields=["digest", "hint", "former_digest", "former_until", "expires_at", "renewed_at"])
    announce_revocation()
    return secret


def parse_expiry(lifetime: str | float) -> datetime | None:
    if is_never(lifetime):
        return None
    now = timezone.now()
    return now + timedelta(
        seconds=parse_lifetime(lifetime, field="expiry", most=MAX_LIFETIME_SECONDS, since=now)
    )


def _give_secret(token: ApiToken) -> str:
    secret = TOKEN_PREFIX + secrets.token_hex(24)
    token.digest, token.hint = digest_of(secret), secret[:10]
    return secret


def _parse_scope(text: str) -> str:
    scope = text.strip().lower()
    if scope not in Scope.values:
        message = f"There is no scope {quoted(text)}. The scopes are {', '.join(Scope.values)}."
        raise ApiError("invalid", message, field="scope")
    return scope
