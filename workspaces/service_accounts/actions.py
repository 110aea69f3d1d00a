"""Creates, lists and deletes service accounts, and rotates their tokens.

A service account is a user whose address no mail can reach, with a membership and one token. So roles, limits,
billing and the audit log treat it as they treat a person.
"""

from decimal import Decimal
from typing import NamedTuple

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone

from common.errors import ApiError
from common.names import clean_name, not_found_error
from common.notifications import notify_pages
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.members.actions import end_membership, locked_actor, parse_role
from workspaces.models import SERVICE_DOMAIN, ApiToken, Membership, Role, Scope, User, Workspace
from workspaces.tokens.issuing import DEFAULT_LIFETIME, insert_token, parse_expiry, replace_secret

MAX_ACCOUNTS = 200
ROLES = [role for role in Role if role != Role.OWNER]


class ServiceAccount(NamedTuple):
    membership: Membership
    token: ApiToken

    @property
    def name(self) -> str:
        return self.token.name


def visible_accounts(actor: Actor) -> list[ServiceAccount]:
    actor.require(Ability.SEE_WORKSPACE)
    return accounts_of(actor.workspace)


def accounts_of(workspace: Workspace) -> list[ServiceAccount]:
    members = workspace.memberships.filter(user__email__endswith=SERVICE_DOMAIN).select_related("user")
    memberships = {membership.user_id: membership for membership in members}
    tokens = ApiToken.objects.filter(user__in=memberships, revoked_at=None).order_by("name")
    return [ServiceAccount(memberships[token.user_id], token) for token in tokens]


@transaction.atomic
def create_account(
    *,
    actor: Actor,
    name: str,
    role: str,
    scope: str = Scope.FULL,
    expires_in: str | float = DEFAULT_LIFETIME,
    spend_cap: Decimal | None = None,
) -> tuple[ServiceAccount, str]:
    """Returns the account and its token's secret. Both outlast the person and the token that created them."""
    actor = locked_actor(actor)
    actor.require(Ability.MANAGE_WORKSPACE)
    actor.require_open()
    name, existing = clean_name(name), accounts_of(actor.workspace)
    if (role := parse_role(role)) not in ROLES:
        raise ApiError("invalid", "Only a person can be an owner. Choose another role.", field="role")
    if any(account.name == name for account in existing):
        raise ApiError("conflict", f"There is already a service account named {name}.", field="name")
    if len(existing) >= MAX_ACCOUNTS:
        raise ApiError(
            "conflict", f"A workspace has at most {MAX_ACCOUNTS} service accounts. Delete one first."
        )

    # No other workspace can ever have this one's name, so the address is this workspace's own.
    user, _ = User.objects.update_or_create(
        email=f"{name}@{actor.workspace}{SERVICE_DOMAIN}",
        defaults={"password": make_password(None), "is_active": True},
    )
    membership = Membership.objects.create(workspace=actor.workspace, user=user, role=role)
    token, secret = insert_token(
        user,
        actor.workspace,
        name=name,
        scope=scope,
        expires_at=parse_expiry(expires_in),
        spend_cap=spend_cap,
    )
    audit(actor, "service_account.create", user, role=role, scope=token.scope)
    notify_pages(actor.workspace.id)
    return ServiceAccount(membership, token), secret


@transaction.atomic
def rotate_account(
    *, actor: Actor, name: str, grace: str | float | None = None
) -> tuple[ServiceAccount, str]:
    actor = locked_actor(actor)
    account = _manageable(actor, name)
    secret = replace_secret(account.token, grace=grace)
    audit(actor, "service_account.rotate", account.membership.user)
    notify_pages(actor.workspace.id)
    return account, secret


@transaction.atomic
def delete_account(*, actor: Actor, name: str) -> ServiceAccount:
    """Its sandboxes and its usage records stay."""
    actor = locked_actor(actor)
    account = _manageable(actor, name)
    close_account(actor, account)
    return account


def close_account(actor: Actor, account: ServiceAccount) -> None:
    """The caller holds the workspace's lock."""
    ApiToken.objects.filter(id=account.token.id).update(revoked_at=timezone.now())
    User.objects.filter(pk=account.token.user_id).update(is_active=False)
    end_membership(actor, account.membership, "service_account.delete")


def _manageable(actor: Actor, reference: str) -> ServiceAccount:
    actor.require(Ability.MANAGE_WORKSPACE)
    name = reference.strip().lower()
    if found := next((each for each in accounts_of(actor.workspace) if each.name == name), None):
        return found
    raise not_found_error(actor.workspace, "service account", reference, listed_by="service-accounts list")
