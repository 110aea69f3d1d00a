"""Invitations, sent by email or copied as a link. A sign-up is an invitation without a workspace."""

import logging
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.mail import EmailMessage, get_connection
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from common.errors import ApiError
from common.mail import compose
from common.notifications import notify_pages
from common.rate_limits import limit_rate
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.dependents import expiry_capped_by, lock_credentials_and_recheck_token
from workspaces.auth.digests import digest_of
from workspaces.auth.roles import Ability
from workspaces.members.actions import locked_actor, parse_role, require_authority_over
from workspaces.members.emails import clean_personal_email, parse_addresses
from workspaces.models import ApiToken, Invitation, Membership, User, Workspace

logger = logging.getLogger(__name__)

LIFETIME = timedelta(days=7)
MAX_AT_ONCE = 500
MAX_A_DAY = 2000


@dataclass
class Invited:
    invitation: Invitation
    # None once the link has been emailed. Only the recipient knows the link then, so using it verifies the address.
    link: str | None


@dataclass
class Outcome:
    invited: list[Invited] = field(default_factory=list)
    already_members: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def visible_invitations(actor: Actor) -> QuerySet[Invitation]:
    actor.require(Ability.SEE_WORKSPACE)
    return actor.workspace.invitations.select_related("sender")


def invite(*, actor: Actor, addresses: str, role: str, by_email: bool = True) -> Outcome:
    """Inviting someone again replaces their link. An invitation that is not emailed is returned with a link to copy."""
    actor.require(Ability.MANAGE_WORKSPACE)
    found, passed_over = parse_addresses(addresses)
    if not 0 < len(found) <= MAX_AT_ONCE:
        raise ApiError("invalid", f"Give from 1 to {MAX_AT_ONCE} email addresses.", field="email")

    outcome = _insert(actor, found, parse_role(role))
    outcome.passed_over = passed_over
    if by_email and settings.SENDS_EMAIL:
        _send(outcome.invited)
    return outcome


def manageable_invitation(actor: Actor, invitation_id: UUID) -> Invitation:
    actor.require(Ability.MANAGE_WORKSPACE)
    if (invitation := visible_invitations(actor).filter(id=invitation_id).first()) is None:
        raise ApiError("not_found", "There is no such invitation. It may have been accepted or withdrawn.")
    require_authority_over(actor, invitation.role)
    return invitation


@transaction.atomic
def withdraw_invitation(*, actor: Actor, invitation_id: UUID) -> Invitation:
    invitation = manageable_invitation(actor, invitation_id)
    audit(actor, "invitation.withdraw", invitation)
    Invitation.objects.filter(id=invitation.id).delete()
    notify_pages(actor.workspace.id)
    return invitation


def sign_up(*, email: str, address: str | None) -> None:
    """Emails a sign-up link. The result is the same whether or not the address has an account."""
    email = clean_personal_email(email)
    limit_rate(f"sign-ups:{address}", "sign-ups", most=20, seconds=3600)
    limit_rate(f"sign-ups:{digest_of(email)}", "sign-ups with this address", most=3, seconds=3600)

    Invitation.objects.filter(workspace=None, email=email).delete()
    _send([invited := _issue(email)])
    if invited.link:
        raise ApiError("unavailable", "The email could not be sent. Try again later, or tell the operator.")


def find_invitation(secret: str) -> Invitation:
    valid = Invitation.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    if invitation := valid.select_related("workspace", "sender").first():
        return invitation
    raise _link_gone()


@transaction.atomic
def accept_as_newcomer(invitation: Invitation, *, password: str, address: str | None) -> User:
    details = {
        "password": make_password(password),
        "is_proven": invitation.is_emailed,
        "is_owed_free_credit": invitation.workspace is None,
    }
    user, is_new = User.objects.get_or_create(email=invitation.email, defaults=details)
    if not is_new:
        raise ApiError("conflict", f"{user} has an account now. Sign in, and open the link again.")
    accept_invitation(invitation, user=user, address=address)
    return user


@transaction.atomic
def accept_invitation(invitation: Invitation, *, user: User, address: str | None) -> None:
    if user.email != invitation.email:
        raise ApiError("forbidden", f"This invitation is for {invitation.email}, and you are {user}.")
    if workspace := invitation.workspace:
        Workspace.objects.select_for_update(no_key=True).get(id=workspace.id)
    # If two requests accept the invitation at once, only one of them deletes the row.
    if not Invitation.objects.filter(id=invitation.id).delete()[0]:
        raise _link_gone()

    if workspace:
        Membership.objects.create(workspace=workspace, user=user, role=invitation.role)
        actor = Actor(user, workspace, invitation.role, address=address)
        audit(actor, "member.join", user, role=invitation.role, invited_by=str(invitation.sender))
        notify_pages(workspace.id)


@transaction.atomic
def _insert(actor: Actor, addresses: list[str], role: str) -> Outcome:
    actor = locked_actor(actor)
    lock_credentials_and_recheck_token(actor)
    earlier = actor.workspace.invitations.filter(email__in=addresses)
    for each in {role, *earlier.values_list("role", flat=True)}:
        require_authority_over(actor, each)
    limit_rate(
        f"invitations:{actor.user.pk}", "invitations", most=MAX_A_DAY, seconds=86400, count=len(addresses)
    )

    earlier.delete()
    members = set(actor.workspace.memberships.values_list("user__email", flat=True))
    outcome = Outcome(already_members=[email for email in addresses if email in members])
    for email in (email for email in addresses if email not in members):
        outcome.invited.append(
            invited := _issue(email, actor.token, workspace=actor.workspace, role=role, sender=actor.user)
        )
        audit(actor, "invitation.create", invited.invitation, role=role)
    notify_pages(actor.workspace.id)
    return outcome


def _issue(email: str, token: ApiToken | None = None, **terms: object) -> Invited:
    secret = secrets.token_urlsafe(32)
    invitation = Invitation.objects.create(
        email=email,
        token=token,
        digest=digest_of(secret),
        expires_at=expiry_capped_by(token, timezone.now() + LIFETIME),
        **terms,
    )
    return Invited(invitation, settings.PUBLIC_URL + reverse("invitation", args=[secret]))


def _send(batch: list[Invited]) -> None:
    """Emails the invitations. Stops at the first failure, and the unsent invitations keep their links."""
    try:
        with get_connection() as connection:
            for invited in batch:
                connection.send_messages([_email(invited.invitation, invited.link or "")])
                Invitation.objects.filter(id=invited.invitation.id).update(is_emailed=True)
                invited.invitation.is_emailed, invited.link = True, None
    except OSError as error:
        logger.error("An invitation was not emailed: %s", error)


def _email(invitation: Invitation, link: str) -> EmailMessage:
    if workspace := invitation.workspace:
        subject, action = f"Join {workspace} on Sandglass", f"Join {workspace}"
        text = f"{invitation.sender} has invited you to the workspace {workspace}, with the {invitation.role} role."
    else:
        subject, action = "Your Sandglass account", "Create your account"
        text = "Someone, probably you, asked to sign up with this address. If it was not you, ignore this."

    footnote = f"The link works once, until {invitation.expires_at:%-d %B %Y}."
    return compose(
        to=[invitation.email], subject=subject, text=text, action=action, link=link, footnote=footnote
    )


def _link_gone() -> ApiError:
    return ApiError(
        "not_found", "This link has been used, withdrawn or has expired. Ask its sender for a new one."
    )
