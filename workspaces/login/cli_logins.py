"""Logs the CLI in with a short code that someone approves in a browser, on any machine."""

import re
import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from common.errors import ApiError
from common.names import clean_title
from common.rate_limits import limit_rate
from workspaces.auth.actors import Actor, find_actor
from workspaces.auth.digests import digest_of
from workspaces.models import DeviceLogin
from workspaces.tokens.actions import issue_token

CODE_LIFETIME = timedelta(minutes=10)
TOKEN_LIFETIME = "365d"

# There are no vowels, so a code spells no word, and no letters that look like digits.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


def begin_login(*, machine: str, address: str | None) -> tuple[DeviceLogin, str]:
    """Returns the login, and the secret with which the CLI collects its token."""
    limit_rate(f"logins:{address}", "logins", most=30, seconds=60)
    secret = secrets.token_urlsafe(32)
    login = DeviceLogin.objects.create(
        code="".join(secrets.choice(_LETTERS) for _ in range(8)),
        digest=digest_of(secret),
        machine=clean_title(machine)[:80],
        address=address,
        expires_at=timezone.now() + CODE_LIFETIME,
    )
    return login, secret


def find_login(actor: Actor, code: str) -> DeviceLogin:
    limit_rate(f"codes:{actor.user.pk}", "codes", most=20, seconds=60)
    waiting = DeviceLogin.objects.filter(user=None, expires_at__gt=timezone.now())
    if login := waiting.filter(code=re.sub(r"[^A-Z]", "", code.upper())).first():
        return login
    raise ApiError(
        "not_found", "No login is waiting with that code. Check it, or run `sandglass login` again."
    )


def answer_login(*, actor: Actor, login: DeviceLogin, approved: bool) -> None:
    waiting = DeviceLogin.objects.filter(pk=login.pk, user=None)
    if not waiting.update(
        user=actor.user, workspace=actor.workspace, is_approved=approved, proofs=actor.proofs
    ):
        raise ApiError("conflict", "That login has been answered already.")


@transaction.atomic
def collect_token(secret: str, *, address: str | None) -> str | None:
    """Returns the token, or None while the login is unanswered. The token is created here, so it is never stored."""
    limit_rate(f"polls:{address}", "polls", most=600, seconds=60)
    logins = DeviceLogin.objects.select_for_update().filter(digest=digest_of(secret))
    login = logins.filter(expires_at__gt=timezone.now()).first()
    if login is None:
        raise ApiError(
            "not_found", "The code has expired or has been used.", api_advice="Run `sandglass login` again."
        )
    if login.user is None or login.workspace is None:
        return None
    if not login.is_approved:
        raise ApiError("forbidden", "The login was denied in the browser.")

    actor = find_actor(login.user, login.workspace.name, address=address, proofs=login.proofs)
    logins.delete()
    return issue_token(actor=actor, name=f"CLI on {login.machine}", expires_in=TOKEN_LIFETIME, is_login=True)[
        1
    ]
