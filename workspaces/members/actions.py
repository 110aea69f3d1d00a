"""Gives, changes and removes the roles in a workspace."""

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from common.errors import ApiError, quoted
from common.notifications import notify_pages
from workspaces.audit.log import audit, audit_operator
from workspaces.auth.actors import Actor, Operator, find_actor
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import ROLES_WITH, Ability
from workspaces.members.emails import clean_email
from workspaces.models import SERVICE_DOMAIN, Membership, Role, Scope, User, Workspace

# Sent inside the transaction that removes a member, with `workspace` and `user`.
member_removed = Signal()


def parse_role(text: str) -> Role:
    if (role := text.strip().lower()) not in Role.values:
        message = f"There is no role {quoted(text)}. The roles are {', '.join(Role.values)}."
        raise ApiError("invalid", message, field="role")
    return Role(role)


def visible_members(actor: Actor) -> QuerySet[Membership]:
    """The workspace's people. Its service accounts have a list of their own."""
    actor.require(Ability.SEE_WORKSPACE)
    return actor.workspace.memberships.exclude(user__email__endswith=SERVICE_DOMAIN).select_related("user")


def manageable_member(actor: Actor, email: str) -> Membership:
    actor.require(Ability.MANAGE_WORKSPACE)
    membership = visible_members(actor).filter(user__email=clean_email(email)).first()
    if membership is None:
        raise ApiError("not_found", f"{quoted(email)} is not a member of {actor.workspace}.")
    require_authority_over(actor, membership.role)
    return membership


def assignable_roles(actor: Actor) -> list[Role]:
    return [role for role in Role if role != Role.OWNER or actor.can(Ability.MANAGE_OWNERS)]


@transaction.atomic
def give_role(*, operator: Operator, workspace: Workspace, user: User, role: str) -> None:
    _lock(workspace)
    _set_role(workspace, user, role)
    audit_operator(operator, workspace, "member.role", user, role=role)


@transaction.atomic
def change_role(*, actor: Actor, email: str, role: str) -> Membership:
    actor = locked_actor(actor)
    membership, new = manageable_member(actor, email), parse_role(role)
    require_authority_over(actor, new)
    if membership.role != new:
        audit(actor, "member.role", membership.user, role=new, was=membership.role)
    return _set_role(actor.workspace, membership.user, new)


@transaction.atomic
def transfer_ownership(*, actor: Actor, email: str) -> Membership:
    """Makes the named member an owner, and the actor an admin."""
    actor = locked_actor(actor)
    actor.require(Ability.MANAGE_OWNERS)
    new_owner = manageable_member(actor, email).user
    if new_owner == actor.user:
        raise ApiError("invalid", "You are an owner already. Name another member.")

    membership = _set_role(actor.workspace, new_owner, Role.OWNER)
    _set_role(actor.workspace, actor.user, Role.ADMIN)
    audit(actor, "member.transfer_ownership", new_owner)
    return membership


@transaction.atomic
def remove_member(*, actor: Actor, email: str) -> Membership:
    actor = locked_actor(actor)
    return end_membership(actor, manageable_member(actor, email), "member.remove")


@transaction.atomic
def leave_workspace(*, actor: Actor) -> Membership:
    actor = locked_actor(actor)
    actor.require(Ability.MANAGE_ACCOUNT)
    return end_membership(actor, actor.workspace.memberships.get(user=actor.user), "member.leave")


def require_authority_over(actor: Actor, role: str) -> None:
    actor.require(Ability.MANAGE_WORKSPACE)
    if role == Role.OWNER:
        actor.require(Ability.MANAGE_OWNERS)


def locked_actor(actor: Actor) -> Actor:
    """Locks the workspace, so that roles change one at a time, and then reads it and the actor's role again."""
    _lock(actor.workspace)
    return find_actor(
        actor.user, actor.workspace.name, token=actor.token, address=actor.address, proofs=actor.proofs
    )


def _lock(workspace: Workspace) -> None:
    Workspace.objects.select_for_update(no_key=True).get(id=workspace.id)


def _set_role(workspace: Workspace, user: User, role: str) -> Membership:
    membership, _ = Membership.objects.update_or_create(
        workspace=workspace, user=user, defaults={"role": role}
    )
    _after_role_change(workspace, user, role)
    return membership


def end_membership(actor: Actor, membership: Membership, action: str) -> Membership:
    """The caller has checked the actor's authority, and holds the workspace's lock."""
    workspace, user = actor.workspace, membership.user
    audit(actor, action, user, was=membership.role)
    Membership.objects.filter(pk=membership.pk).delete()
    user.tokens.filter(workspace=workspace, revoked_at=None).exclude(scope=Scope.FULL).update(
        revoked_at=timezone.now()
    )
    _after_role_change(workspace, user, None)
    member_removed.send(Workspace, workspace=workspace, user=user)
    return membership


def _after_role_change(workspace: Workspace, user: User, role: str | None) -> None:
    if not workspace.memberships.filter(role=Role.OWNER).exists():
        raise ApiError(
            "conflict", f"{user} is the last owner of {workspace}. Make someone else an owner first."
        )

    # Delete the invitations that the user could no longer send, since the user could accept one to regain access.
    sent = workspace.invitations.filter(sender=user)
    if role not in ROLES_WITH[Ability.MANAGE_WORKSPACE]:
        sent.delete()
    elif role != Role.OWNER:
        sent.filter(role=Role.OWNER).delete()
    workspace.invitations.filter(email=user.email).delete()

    announce_revocation()
    notify_pages(workspace.id)
