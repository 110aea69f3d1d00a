"""Adapts django-allauth to Sandglass: passwords, the second factor and single sign-on."""

import logging
import time
from typing import Any

from allauth.account import signals as account_signals
from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.account.internal.flows.login import record_authentication
from allauth.mfa import signals as mfa_signals
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from common.encryption import decrypt, encrypt
from common.errors import ApiError
from common.mail import compose
from workspaces.accounts.actions import ensure_user
from workspaces.audit.log import audit_account
from workspaces.auth.digests import digest_of
from workspaces.auth.revocation import announce_revocation
from workspaces.login.failures import record_failed_sign_in
from workspaces.login.recovery import prove_email, reclaim
from workspaces.members.emails import clean_personal_email
from workspaces.models import Invitation, User

logger = logging.getLogger(__name__)

LOCKOUT_SECONDS = 300
FRESH_SECONDS = 300

# The next page already shows that the user has signed in or out.
_NEEDLESS_MESSAGES = ("account/messages/logged_in.txt", "account/messages/logged_out.txt")
_PASSKEY_MESSAGES = {
    "mfa/messages/webauthn_added.txt": "Added the passkey.",
    "mfa/messages/webauthn_removed.txt": "Removed the passkey.",
}

# Entra ID sends only the second claim, which says that the owner of the address's domain is verified.
_VERIFYING_CLAIMS = ("email_verified", "xms_edov")

_AUDITED = {
    account_signals.user_logged_in: "account.sign_in",
    account_signals.password_set: "account.set_password",
    account_signals.password_changed: "account.change_password",
    account_signals.password_reset: "account.reset_password",
    mfa_signals.authenticator_added: "account.add_second_factor",
    mfa_signals.authenticator_removed: "account.remove_second_factor",
}


class AccountAdapter(DefaultAccountAdapter):
    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template in _PASSKEY_MESSAGES:
            super().add_message(request, level, message=_PASSKEY_MESSAGES[message_template])
        elif message_template not in _NEEDLESS_MESSAGES:
            super().add_message(request, level, message_template, *args, **kwargs)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("account")

    def is_reauthentication_required(self, **details: Any) -> bool:
        """Skips reauthentication just after sign-in, and for a user who has no password or second factor to give."""
        records = get_authentication_records(self.request, self.request.user)
        is_fresh = any(time.time() - record["at"] < FRESH_SECONDS for record in records)
        can_be_asked = bool(self.get_reauthentication_methods(self.request.user))
        return can_be_asked and not is_fresh and super().is_reauthentication_required(**details)

    def get_reauthentication_methods(self, user: User) -> list[dict[str, str]]:
        passkey = {"mfa_reauthenticate:webauthn": {"description": "Use a passkey"}}
        return [each | passkey.get(each["id"], {}) for each in super().get_reauthentication_methods(user)]

    def validation_error(self, code: str, *args: Any) -> Any:
        """Turns a lockout into a rate limit error. allauth would respond with 200, and not say when to try again."""
        if code == "too_many_login_attempts":
            message = f"Too many attempts have failed. Try again in {LOCKOUT_SECONDS // 60} minutes."
            raise ApiError("rate_limited", message, retry_after=LOCKOUT_SECONDS)
        return super().validation_error(code, *args)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        address = request.META.get("REMOTE_ADDR")
        record_failed_sign_in(credentials.get("email", ""), factor="password", address=address)

    def send_password_reset_mail(self, user: User, email: str, context: dict[str, Any]) -> None:
        message = compose(
            to=[email],
            subject="Reset your Sandglass password",
            text="Someone, probably you, asked for a new password. If it was not you, ignore this.",
            action="Choose a new password",
            link=context["password_reset_url"],
            footnote=f"The link works once, for {settings.PASSWORD_RESET_TIMEOUT // 3600} hours.",
        )
        try:
            message.send()
        except OSError as error:
            logger.error("An email was not sent: %s", error)
            raise ApiError(
                "unavailable", "The email could not be sent. Try again, or tell the operator."
            ) from None


class SecondFactorAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return encrypt(text)

    def get_public_key_credential_rp_entity(self) -> dict[str, str]:
        return dict(super().get_public_key_credential_rp_entity(), name="Sandglass")

    def generate_authenticator_name(self, user: User, type: str) -> str:
        return f"Added on {timezone.localdate():%-d %B %Y}"

    def decrypt(self, encrypted_text: str) -> str:
        return str(decrypt(encrypted_text))


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def new_user(self, request: HttpRequest, sociallogin: Any) -> Any:
        """Adds the issuer to the account's id, since a subject's id is unique only within its issuer.

        allauth calls this before it looks for a linked account.
        """
        account = sociallogin.account
        id_token = account.extra_data.get("id_token", {})
        if str(id_token.get("sub", account.uid)) != account.uid:
            raise ApiError(
                "forbidden", f"{settings.OIDC_NAME} named two different people. Tell the operator."
            )
        account.uid = digest_of(f"{id_token.get('iss', settings.OIDC_URL)} {account.uid}")
        return super().new_user(request, sociallogin)

    @transaction.atomic
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """The first sign-in finds the account by email address.

        Later ones find it by the provider's id for the user.
        """
        if sociallogin.state.get("process", "login") != "login":
            raise ApiError("forbidden", "Single sign-on is only for signing in.")
        if sociallogin.is_existing:
            return

        user = _user_for(_verified_email(sociallogin))
        if not user.is_proven:
            user.set_unusable_password()
            user.save(update_fields=["password"])
            prove_email(user)
        sociallogin.user = user
        sociallogin.save(request, connect=True)

    def on_authentication_error(self, request: HttpRequest, provider: Any, **details: Any) -> None:
        logger.warning("Single sign-on failed: %s", details.get("exception") or details.get("error"))
        message = f"Signing in with {settings.OIDC_NAME} did not finish. Try again, or tell the operator."
        raise ApiError("forbidden", message)


def _verified_email(sociallogin: Any) -> str:
    """Returns the verified email address. Some providers mark it verified in the user info, others in the ID token."""
    for source in ("userinfo", "id_token"):
        claims = sociallogin.account.extra_data.get(source, {})
        is_verified = any(claims.get(name) in (True, "true", "1") for name in _VERIFYING_CLAIMS)
        if claims.get("email") and (is_verified or settings.OIDC_TRUST_EMAIL):
            return clean_personal_email(claims["email"])
    raise ApiError(
        "forbidden", f"{settings.OIDC_NAME} gave no verified email address. Verify yours there first."
    )


def _user_for(email: str) -> User:
    if user := User.objects.filter(email=email).first():
        return user

    is_invited = Invitation.objects.filter(email=email, expires_at__gt=timezone.now()).exists()
    if not (is_invited or settings.OPEN_SIGN_UP):
        raise ApiError("forbidden", f"{email} has no account here. Ask an owner or admin to invite you.")
    user = ensure_user(email)
    user.is_owed_free_credit = not is_invited
    user.save(update_fields=["is_owed_free_credit"])
    return user


@receiver(list(_AUDITED))
def _on_change(signal: Any, request: HttpRequest, user: User, **details: Any) -> None:
    if signal is account_signals.password_reset:
        prove_email(user)
        reclaim(user)
    if signal is mfa_signals.authenticator_added:
        # The user has just used the new factor, so the next page, with their recovery codes, need not ask for another.
        record_authentication(request, user, "mfa")
    if signal is mfa_signals.authenticator_removed:
        announce_revocation()

    kind = details["authenticator"].type if "authenticator" in details else ""
    passkey = {"passkey": details["authenticator"].wrap().name} if kind == "webauthn" else {}
    if kind != "recovery_codes":
        audit_account(user, _AUDITED[signal], user, address=request.META.get("REMOTE_ADDR"), **passkey)


@receiver(mfa_signals.authentication_failed)
def _on_wrong_code(request: HttpRequest, user: User, **_: Any) -> None:
    record_failed_sign_in(user.email, factor="code", address=request.META.get("REMOTE_ADDR"))


@receiver([account_signals.user_logged_out, account_signals.password_changed])
def _on_sessions_ended(**_: Any) -> None:
    announce_revocation()
