"""Renames a workspace, sets its sign-in rule, and closes it."""

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from common.errors import ApiError, quoted
from common.names import clean_name
from common.notifications import notify_pages
from workspaces.accounts.workspaces import claim_name
from workspaces.audit.log import audit, audit_operator
from workspaces.auth.actors import Actor, Operator
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import ROLES_WITH, Ability
from workspaces.auth.sign_in_rules import meets_rule
from workspaces.members.actions import end_membership, locked_actor
from workspaces.models import FormerName, SignInRule, Workspace
from workspaces.service_accounts.actions import accounts_of, close_account
from workspaces.webhooks.models import Webhook

MAX_FORMER_NAMES = 20

# Sent inside the transaction that closes a workspace, with `workspace`. A receiver refuses by raising an error.
workspace_closing = Signal()


@transaction.atomic
def change_workspace(*, actor: Actor, name: str | None = None, sign_in_rule: str | None = None) -> Workspace:
    """None leaves a setting unchanged."""
    actor = locked_actor(actor)
    actor.require(Ability.OWN_WORKSPACE)
    if name is not None:
        _rename(actor, clean_name(name))
    if sign_in_rule is not None:
        _set_sign_in_rule(actor, sign_in_rule.strip().lower())
    announce_revocation()
    notify_pages(actor.workspace.id)
    return actor.workspace


@transaction.atomic
def lift_sign_in_rule(*, operator: Operator, workspace: Workspace) -> None:
    """For when the owners can no longer meet the rule, as when the sign-on provider is gone."""
    Workspace.objects.filter(id=workspace.id).update(sign_in_rule=SignInRule.ANY)
    audit_operator(operator, workspace, "workspace.sign_in_rule", workspace, rule=SignInRule.ANY)


@transaction.atomic
def close_workspace(*, actor: Actor, name: str) -> Workspace:
    """`name` confirms which workspace is meant. Owners, admins and finance can still read its ledger and audit log."""
    actor = locked_actor(actor)
    actor.require(Ability.OWN_WORKSPACE)
    workspace = actor.workspace
    if name.strip().lower() != workspace.name:
        raise ApiError(
            "invalid", f"This workspace is named {workspace}, and not {quoted(name)}.", field="name"
        )

    workspace_closing.send(Workspace, workspace=workspace)
    for account in accounts_of(workspace):
        close_account(actor, account)
    for membership in workspace.memberships.exclude(role__in=ROLES_WITH[Ability.SEE_USAGE]):
        end_membership(actor, membership, "member.remove")
    workspace.invitations.all().delete()
    Webhook.objects.filter(workspace=workspace).delete()

    workspace.closed_at = timezone.now()
    workspace.save(update_fields=["closed_at"])
    audit(actor, "workspace.close", workspace)
    announce_revocation()
    notify_pages(workspace.id)
    return workspace


def _rename(actor: Actor, name: str) -> None:
    workspace, was = actor.workspace, actor.workspace.name
    if name == was:
        return

    workspace.former_names.filter(name=name).delete()
    if workspace.former_names.count() >= MAX_FORMER_NAMES:
        message = f"{workspace} has been renamed {MAX_FORMER_NAMES} times, which is the most."
        raise ApiError("conflict", message, field="name")
    claim_name(name)
    FormerName.objects.create(workspace=workspace, name=was)
    workspace.name = name
    workspace.save(update_fields=["name"])
    audit(actor, "workspace.rename", workspace, was=was)


def _set_sign_in_rule(actor: Actor, rule: str) -> None:
    if rule not in SignInRule.values:
        message = f"There is no sign-in rule {quoted(rule)}. The rules are {', '.join(SignInRule.values)}."
        raise ApiError("invalid", message, field="sign_in_rule")
    if rule == SignInRule.SINGLE_SIGN_ON and not settings.OIDC_URL:
        raise ApiError(
            "conflict", "This installation has no single sign-on. Ask the operator.", field="sign_in_rule"
        )
    if not meets_rule(rule, actor.user, actor.proofs):
        raise ApiError(
            "conflict",
            "That rule would lock you out.",
            api_advice="Sign in to the portal that way first, and then log the CLI in again.",
            page_advice="Sign in that way first. Two-factor sign-in is on your Account page.",
            field="sign_in_rule",
        )

    if rule != actor.workspace.sign_in_rule:
        actor.workspace.sign_in_rule = rule
        actor.workspace.save(update_fields=["sign_in_rule"])
        audit(actor, "workspace.sign_in_rule", actor.workspace, rule=rule)
