"""API tokens."""

import secrets
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from common.names import as_id, clean_title
from common.quantities import parse_seconds
from common.rate_limits import limit_rate
from common.refusals import Refusal, quoted
from workspaces.actors import Actor, find_actor
from workspaces.audit import audit, audit_account
from workspaces.connections.revocation import announce_revocation
from workspaces.credentials.digests import digest_of
from workspaces.models import ApiToken, User
from workspaces.roles import Ability, Scope

TOKEN_PREFIX = "sgl_"
MAX_TOKENS = 100
DEFAULT_LIFETIME = "90d"
MAX_LIFETIME_SECONDS = 3650 * 86400
MAX_FAILURES_A_MINUTE = 60

_LAST_USE_PRECISION = timedelta(minutes=1)


@transaction.atomic
def issue_token(
    *,
    actor: Actor,
    name: str,
    scope: str = Scope.FULL,
    expires_in: str | float = DEFAULT_LIFETIME,
    spend_cap: Decimal | None = None,
    is_login: bool = False,
) -> tuple[ApiToken, str]:
    """Returns the token and its secret, which cannot be had again."""
    actor.require(Ability.MANAGE_ACCOUNT)
    if usable_tokens(actor.user).count() >= MAX_TOKENS:
        raise Refusal("conflict", f"You have {MAX_TOKENS} tokens, the most there can be. Revoke one first.")

    secret = TOKEN_PREFIX + secrets.token_hex(24)
    token = ApiToken.objects.create(
        user=actor.user,
        workspace=actor.workspace,
        name=clean_title(name),
        digest=digest_of(secret),
        hint=secret[:10],
        scope=_parse_scope(scope),
        expires_at=_expiry(actor, expires_in),
        spend_cap=spend_cap,
        is_login=is_login,
    )
    _audit(actor, "token.create", token, scope=token.scope)
    return token, secret


def visible_tokens(actor: Actor) -> QuerySet[ApiToken]:
    """Expired ones too, until they are revoked, so that their holder sees why something stopped."""
    actor.require(Ability.MANAGE_ACCOUNT)
    return actor.user.tokens.filter(revoked_at=None).select_related("workspace")


def find_token(actor: Actor, reference: str) -> ApiToken:
    tokens = visible_tokens(actor)
    named = Q(id=as_id(reference)) if as_id(reference) else Q(name=clean_title(reference))
    if len(found := list(tokens.filter(named))) > 1:
        raise Refusal("conflict", f"You have {len(found)} tokens named {quoted(reference)}. Give one's id.")
    if not found:
        raise Refusal("not_found", "You have no such token. It may be revoked already.")
    return found[0]


@transaction.atomic
def revoke_token(*, actor: Actor, token: ApiToken) -> None:
    """Any token may revoke itself."""
    if token != actor.token:
        actor.require(Ability.MANAGE_ACCOUNT)

    token.revoked_at = timezone.now()
    if ApiToken.objects.filter(id=token.id, revoked_at=None).update(revoked_at=token.revoked_at):
        _audit(actor, "token.revoke", token)
        announce_revocation()


def usable_tokens(user: User) -> QuerySet[ApiToken]:
    return user.tokens.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())


def authenticate(
    authorization: str, workspace_name: str | None, address: str | None, *, anywhere: bool = False
) -> Actor:
    """Takes the value of an Authorization header."""
    try:
        token = _token_in(authorization)
    except Refusal:
        # Only failures are held up, so a good token behind the same address goes on working.
        limit_rate(
            f"refused:{address}", "requests without a valid token", most=MAX_FAILURES_A_MINUTE, seconds=60
        )
        raise

    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        ApiToken.objects.filter(id=token.id).update(last_used_at=now)
    return find_actor(token.user, workspace_name, token=token, address=address, anywhere=anywhere)


def actor_afresh(actor: Actor) -> Actor:
    """As things stand now. It refuses if the token, the account or the membership has gone."""
    token = actor.token and _usable(Q(id=actor.token.id))
    if not User.objects.filter(pk=actor.user.pk, is_active=True).exists():
        raise Refusal("unauthorized", "This account is closed.")
    return find_actor(actor.user, actor.workspace.name, token=token, address=actor.address)


def _token_in(authorization: str) -> ApiToken:
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal(
            "unauthorized", "Send a token as `Authorization: Bearer TOKEN`. Make one on your Account page."
        )
    return _usable(Q(digest=digest_of(secret.strip())))


def _usable(condition: Q) -> ApiToken:
    token = (
        ApiToken.objects.filter(condition, revoked_at=None, user__is_active=True)
        .select_related("user")
        .first()
    )
    if token is None or token.is_expired:
        state = f"expired on {token.expires_at:%Y-%m-%d}" if token else "is unknown or revoked"
        raise Refusal(
            "unauthorized",
            f"That token {state}. Run `sandglass login` again, or make one on your Account page.",
        )
    return token


def _parse_scope(text: str) -> str:
    scope = text.strip().lower().replace("_", "-")
    scope = Scope.READ_ONLY if scope in ("read", "readonly") else scope
    if scope not in Scope.values:
        message = f"There is no scope {quoted(text)}. The scopes are {', '.join(Scope.values)}."
        raise Refusal("invalid", message, field="scope")
    return scope


def _expiry(actor: Actor, lifetime: str | float) -> datetime | None:
    """A token that is made with another ends no later than that one."""
    ends = [actor.token.expires_at] if actor.token and actor.token.expires_at else []
    if str(lifetime).strip().lower() != "never":
        seconds = parse_seconds(lifetime, field="expiry", least=1, most=MAX_LIFETIME_SECONDS)
        ends.append(timezone.now() + timedelta(seconds=seconds))
    return min(ends, default=None)


def _audit(actor: Actor, action: str, token: ApiToken, **detail: Any) -> None:
    if token.is_confined:
        audit(
            Actor(actor.user, token.workspace, actor.role, actor.token, actor.address),
            action,
            token,
            **detail,
        )
    else:
        audit_account(actor.user, action, token, token=actor.token, address=actor.address, **detail)
