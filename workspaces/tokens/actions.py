"""Creates, lists, rotates and revokes API tokens."""

from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from common.errors import ApiError, quoted
from common.names import as_id, clean_title
from common.notifications import notify_pages
from workspaces.audit.log import audit_credential
from workspaces.auth.actors import Actor, AnyActor
from workspaces.auth.dependents import (
    Dependents,
    dependents_by_token,
    expiry_capped_by,
    lock_credentials,
    lock_credentials_and_recheck_token,
)
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, Invitation, Scope, SshKey, User
from workspaces.tokens.issuing import DEFAULT_LIFETIME, insert_token, parse_expiry, replace_secret

MAX_TOKENS = 100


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
    """Returns the token and its secret. The secret cannot be retrieved later."""
    actor.require(Ability.MANAGE_ACCOUNT)
    lock_credentials_and_recheck_token(actor)
    if usable_tokens(actor.user).count() >= MAX_TOKENS:
        raise ApiError("conflict", f"You have {MAX_TOKENS} tokens, the most there can be. Revoke one first.")

    token, secret = insert_token(
        actor.user,
        actor.workspace,
        parent=actor.token,
        name=name,
        scope=scope,
        proofs=list(actor.proofs),
        expires_at=expiry_capped_by(actor.token, parse_expiry(expires_in)),
        spend_cap=spend_cap,
        is_login=is_login,
    )
    audit_credential(actor, "token.create", token, scope=token.scope)
    return token, secret


def visible_tokens(actor: AnyActor) -> QuerySet[ApiToken]:
    """Includes expired tokens until they are revoked, so that their owner can see why a script stopped working."""
    actor.require(Ability.MANAGE_ACCOUNT)
    return actor.user.tokens.filter(revoked_at=None).select_related("workspace")


def find_token(actor: AnyActor, reference: str) -> ApiToken:
    tokens = visible_tokens(actor)
    named = Q(id=as_id(reference)) if as_id(reference) else Q(name=clean_title(reference))
    if len(found := list(tokens.filter(named))) > 1:
        raise ApiError(
            "conflict", f"You have {len(found)} tokens named {quoted(reference)}. Give the token's id."
        )
    if not found:
        raise ApiError("not_found", "You have no such token. It may be revoked already.")
    return found[0]


@transaction.atomic
def rotate_token(
    *, actor: AnyActor, token: ApiToken, grace: str | float | None = None
) -> tuple[ApiToken, str]:
    """Gives a token a new secret, which it returns. The old one works for `grace` longer.

    No secret outlives the token that obtained it. So a token that another token rotates then counts as made by
    that one, and a token that rotates itself keeps its expiry.
    """
    actor.require(Ability.MANAGE_ACCOUNT)
    lock_credentials_and_recheck_token(actor)
    token, is_own = find_token(actor, str(token.id)), token == actor.token
    if actor.token in dependents_by_token(actor.user)[token.id].tokens:
        message = f"{token} made the token that you are using. Rotate it on your Account page."
        raise ApiError("forbidden", message)

    secret = replace_secret(token, grace=grace, renews=not is_own)
    if not is_own:
        token.parent, token.expires_at = actor.token, expiry_capped_by(actor.token, token.expires_at)
        # Whoever has the old secret must gain nothing from this sign-in.
        token.proofs = [each for each in actor.proofs if each in token.proofs or not token.former_digest]
        token.save(update_fields=["parent", "expires_at", "proofs"])
    audit_credential(actor, "token.rotate", token)
    return token, secret


@transaction.atomic
def revoke_token(*, actor: AnyActor, token: ApiToken) -> Dependents:
    """Revokes a token, and returns the dependents that were revoked with it. Any token may revoke itself."""
    if token != actor.token:
        actor.require(Ability.MANAGE_ACCOUNT)

    lock_credentials(token.user)
    dependents = dependents_by_token(token.user)[token.id]
    tokens = ApiToken.objects.filter(id__in=[each.id for each in (token, *dependents.tokens)])
    # Lock in id order, as metering does with the tokens that have a spend cap.
    unrevoked = list(tokens.filter(revoked_at=None).order_by("id").select_for_update(no_key=True))
    token.revoked_at = timezone.now()
    tokens.filter(revoked_at=None).update(revoked_at=token.revoked_at)

    cause: dict[str, Any] = {"with_token": str(token.id)}
    for each in unrevoked:
        audit_credential(actor, "token.revoke", each, **({} if each == token else cause))
    for key in dependents.ssh_keys:
        audit_credential(actor, "ssh_key.remove", key, fingerprint=key.fingerprint, **cause)
    for invitation in dependents.invitations:
        audit_credential(actor, "invitation.withdraw", invitation, **cause)

    SshKey.objects.filter(id__in=[key.id for key in dependents.ssh_keys]).delete()
    Invitation.objects.filter(id__in=[each.id for each in dependents.invitations]).delete()
    for workspace_id in filter(None, {each.workspace_id for each in dependents.invitations}):
        notify_pages(workspace_id)
    announce_revocation()
    return dependents


def usable_tokens(user: User) -> QuerySet[ApiToken]:
    return user.tokens.filter(revoked_at=None).exclude(expires_at__lte=timezone.now())
