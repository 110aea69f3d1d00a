"""The only way to a workspace's money."""

from django.db.models import QuerySet

from billing.credit import Balance, balance_of
from billing.models import Hold, Posting
from workspaces.actors import Actor
from workspaces.roles import Ability


def visible_balance(actor: Actor) -> Balance:
    actor.require(Ability.SEE_MONEY)
    return balance_of(actor.workspace)


def visible_holds(actor: Actor) -> QuerySet[Hold]:
    actor.require(Ability.SEE_MONEY)
    return Hold.objects.filter(wallet_id=actor.workspace.id)


def visible_postings(actor: Actor) -> QuerySet[Posting]:
    actor.require(Ability.SEE_MONEY)
    return Posting.objects.filter(wallet_id=actor.workspace.id)
