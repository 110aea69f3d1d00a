"""Finds the actor behind an API token, and the user behind a session."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from datetime import timedelta
from importlib import import_module

from django.conf import settings
from django.contrib.auth import get_user
from django.db.models import Q
from django.http import HttpRequest
from django.utils import timezone
from django.utils.asyncio import async_unsafe

from common.errors import ApiError
from common.rate_limits import limit_rate
from workspaces.auth.actors import AccountActor, Actor, find_actor
from workspaces.auth.cache import AccessCache
from workspaces.auth.digests import digest_of
from workspaces.auth.sign_in_rules import proofs_of_session
from workspaces.models import ApiToken, User

MAX_FAILURES_A_MINUTE = 60

_LAST_USE_PRECISION = timedelta(minutes=1)

_actors = AccessCache[Actor]()


def authenticate(
    authorization: str, workspace_name: str | None, address: str | None, *, anywhere: bool = False
) -> Actor:
    """`authorization` is the value of an Authorization header."""

    def find() -> Actor:
        account = authenticate_account(authorization, address)
        return find_actor(
            account.user, workspace_name, token=account.token, address=address, anywhere=anywhere
        )

    return cached_actor((digest_of(authorization), workspace_name, address, anywhere), find)


def cached_actor(key: Hashable, find: Callable[[], Actor]) -> Actor:
    """Returns a copy, since a request caches related rows on the actor's own."""
    actor = _actors.get(key, find, is_usable=_is_still_valid)
    return replace(actor, user=copy(actor.user), workspace=copy(actor.workspace), token=copy(actor.token))


def _is_still_valid(actor: Actor) -> bool:
    """A secret that has been rotated out is looked up each time, so that its grace ends on time."""
    token = actor.token
    return not token or (not token.is_expired and token.presented_digest in ("", token.digest))


def authenticate_account(authorization: str, address: str | None) -> AccountActor:
    try:
        token = _token_in(authorization)
    except ApiError:
        # Only failures are rate-limited, so a valid token from the same address keeps working.
        limit_rate(
            f"refused:{address}", "requests without a valid token", most=MAX_FAILURES_A_MINUTE, seconds=60
        )
        raise

    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        ApiToken.objects.filter(id=token.id).update(last_used_at=now)
    return AccountActor(token.user, token, address, tuple(token.proofs))


@async_unsafe
def user_of_session(session_key: str | None) -> tuple[User, tuple[str, ...]] | None:
    """Returns the user with the session's proofs."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = get_user(request)
    return (user, proofs_of_session(request, user)) if isinstance(user, User) else None


def reload_actor(actor: Actor) -> Actor:
    """Reads the actor again. Raises an error if the token, the account or the membership is no longer valid."""
    token = actor.token and _usable(actor.token.presented_digest, id=actor.token.id)
    if not User.objects.filter(pk=actor.user.pk, is_active=True).exists():
        raise ApiError("unauthorized", "This account is closed.")
    return find_actor(
        actor.user, actor.workspace.name, token=token, address=actor.address, proofs=actor.proofs
    )


def _token_in(authorization: str) -> ApiToken:
    scheme, _, secret = authorization.strip().partition(" ")
    if scheme.lower() != "bearer":
        raise ApiError(
            "unauthorized", "Send a token as `Authorization: Bearer TOKEN`. Make one on your Account page."
        )
    return _usable(digest_of(secret.strip()))


def _usable(digest: str, **named: object) -> ApiToken:
    """Finds a token by its secret's digest, by its id, or by both."""
    has_secret = (
        Q(digest=digest) | Q(former_digest=digest, former_until__gt=timezone.now()) if digest else Q()
    )
    token = (
        ApiToken.objects.filter(has_secret, **named, revoked_at=None, user__is_active=True)
        .select_related("user")
        .first()
    )
    if token is None or token.is_expired:
        state = f"expired on {token.expires_at:%Y-%m-%d}" if token else "is unknown, revoked or rotated"
        raise ApiError(
            "unauthorized",
            f"That token {state}. Run `sandglass login` again, or make one on your Account page.",
        )
    token.presented_digest = digest
    return token
