"""Warns that a sandbox is about to expire: by webhook, by email, and twice in its open terminals."""

import contextlib
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone

from common.errors import ApiError
from common.mail import compose, send_claimed
from common.notifications import notify_pages
from common.quantities import format_seconds
from common.rate_limits import limit_rate
from sandboxes.access import activity_of, sandboxes_still_usable
from sandboxes.expiry.models import ExpiryEmail
from sandboxes.hosts.streams import call_guest
from sandboxes.locks import locked
from sandboxes.models import GONE_OR_GOING, MAX_WARNING_SECONDS, OnExpiry, Sandbox, State, warning_seconds
from workspaces.models import ApiToken, User
from workspaces.webhooks.events import emit

# The second warning comes when this part of the first one's time is left.
LAST_SHARE = 6
MAX_EMAILS_AN_HOUR = 10

_USES = ("command.run", "terminal.open", "file.upload", "file.view", "file.download", "port.connect")


def sandboxes_to_warn() -> list[UUID]:
    now = timezone.now()
    near = Sandbox.objects.filter(
        expires_at__range=(now, now + timedelta(seconds=MAX_WARNING_SECONDS)),
        expiry_warnings__lt=2,
        first_started_at__isnull=False,
    ).exclude(state__in=GONE_OR_GOING)
    rows = near.values_list("id", "expires_at", "ttl_seconds", "is_persistent", "expiry_warnings")
    return [
        pk
        for pk, expires_at, ttl, is_persistent, given in rows
        if _warnings_due((expires_at - now).total_seconds(), warning_seconds(ttl, is_persistent)) > given
    ]


def warn(sandbox_id: UUID) -> bool:
    """Returns whether the sandbox's terminals should be told."""
    with locked(sandbox_id) as sandbox:
        due = _warnings_due(
            _seconds_left(sandbox), warning_seconds(sandbox.ttl_seconds, sandbox.is_persistent)
        )
        if due <= sandbox.expiry_warnings or sandbox.state in GONE_OR_GOING:
            return False

        if not sandbox.expiry_warnings:
            names = ("id", "name", "state", "labels", "expires_at", "on_expiry")
            facts = {name: getattr(sandbox, name) for name in names}
            emit(sandbox.workspace_id, "sandbox.expiring", creator=sandbox.creator_email, **facts)
            ExpiryEmail.objects.bulk_create(
                ExpiryEmail(sandbox=sandbox, user=user, expires_at=sandbox.expires_at)
                for user in _readers(sandbox)
            )
            notify_pages(sandbox.workspace_id)
        sandbox.expiry_warnings = due
        sandbox.save(update_fields=["expiry_warnings"])
        return sandbox.state == State.RUNNING


def tell_terminals(sandbox: Sandbox) -> None:
    if sandbox.state == State.RUNNING and sandbox.expires_soon:
        advice = (
            f"`sandglass sandboxes extend {sandbox} --by {format_seconds(sandbox.usual_extension)}` keeps it."
        )
        text = f"{_warning(sandbox)} {advice if sandbox.usual_extension else 'Copy out what you need.'}"
        call_guest(sandbox, "notice", arguments={"text": text})


def send_emails() -> None:
    """Each email is claimed first, so that two workers cannot both send it."""
    ExpiryEmail.objects.filter(
        ~Q(expires_at=F("sandbox__expires_at")) | Q(sandbox__state__in=GONE_OR_GOING)
    ).delete()
    for email in ExpiryEmail.objects.filter(is_claimed=False).select_related("sandbox__workspace", "user"):
        own = ExpiryEmail.objects.filter(pk=email.pk)
        is_claimed = own.filter(is_claimed=False).update(is_claimed=True)
        if is_claimed and not send_claimed(_email(email.sandbox, email.user), own, is_claimed=False):
            return


def _warnings_due(seconds_left: float, warn_within: float) -> int:
    return (seconds_left < warn_within) + (seconds_left < warn_within / LAST_SHARE)


def _seconds_left(sandbox: Sandbox) -> float:
    return (sandbox.expires_at - timezone.now()).total_seconds()


def _readers(sandbox: Sandbox) -> list[User]:
    """If anyone has used the sandbox by hand, they and its creator. A script's sandboxes send nobody an email."""
    logins = ApiToken.objects.filter(is_login=True).values("id")
    by_hand = Q(token_id=None) | Q(token_id__in=logins) | Q(action="terminal.open")
    uses = activity_of(sandbox).filter(by_hand, action__in=_USES)
    if not settings.SENDS_EMAIL or not (emails := set(uses.values_list("actor", flat=True).distinct())):
        return []

    readers = []
    for user in User.objects.filter(email__in={*emails, sandbox.creator_email}):
        if (
            not user.is_service
            and sandboxes_still_usable(user, sandbox.workspace, None).filter(id=sandbox.id).exists()
        ):
            with contextlib.suppress(ApiError):
                limit_rate(f"expiry-emails:{user.pk}", "emails", most=MAX_EMAILS_AN_HOUR, seconds=3600)
                readers.append(user)
    return readers


def _warning(sandbox: Sandbox) -> str:
    seconds = max(round(_seconds_left(sandbox)), 1)
    left = format_seconds(seconds if seconds < 60 else round(seconds / 60) * 60)
    fate = "saved as a snapshot" if sandbox.on_expiry == OnExpiry.SNAPSHOT else "deleted"
    return f"The sandbox {sandbox} expires in {left}, and its files are then {fate}."


def _email(sandbox: Sandbox, user: User) -> EmailMessage:
    with timezone.override(user.time_zone):
        moment = f"{timezone.localtime(sandbox.expires_at):%-d %B at %H:%M %Z}"
    advice = (
        "Its creator or an admin can extend it."
        if sandbox.usual_extension
        else "It has the longest lifetime."
    )
    return compose(
        to=[user.email],
        subject=f"{sandbox.workspace}: {sandbox} expires soon",
        text=f"{_warning(sandbox)} That is on {moment}. {advice}",
        action="Extend it" if sandbox.usual_extension else "Open it",
        link=settings.PUBLIC_URL + reverse("sandbox", args=[sandbox.workspace.name, sandbox.id]),
        footnote="Sandglass sends this to the people who have used the sandbox, and to its creator.",
    )
