"""Finds secrets. Owners and admins see all of them, and anyone else those that they may attach."""

from django.db.models import Count, Q, QuerySet

from common.names import not_found_error
from sandboxes.models import GONE_OR_GOING
from sandboxes.secrets.models import Secret
from sandboxes.secrets.values import is_secret_name
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def visible_secrets(actor: Actor) -> QuerySet[Secret]:
    actor.require(Ability.SEE_STORAGE)
    secrets = Secret.objects.filter(workspace=actor.workspace)
    if actor.agent_token:
        secrets = secrets.filter(for_agents=True)
    if not actor.can(Ability.REACH_OTHERS):
        named = Secret.people.through.objects.filter(user=actor.user).values("secret")
        secrets = secrets.filter(Q(for_developers=True) | Q(id__in=named))
    return secrets


def listed_secrets(actor: Actor) -> QuerySet[Secret]:
    """Each has `sandbox_count`."""
    kept = Count("sandboxes", filter=~Q(sandboxes__state__in=GONE_OR_GOING))
    return visible_secrets(actor).annotate(sandbox_count=kept).prefetch_related("people").order_by("name")


def find_secret(actor: Actor, reference: str) -> Secret:
    secrets, name = listed_secrets(actor), reference.strip()
    if is_secret_name(name) and (secret := secrets.filter(name=name).first()):
        return secret
    raise not_found_error(actor.workspace, "secret", reference.partition("=")[0])
