"""Sets the longest lifetime, and whether developers are held to presets."""

from django.db import transaction

from common.notifications import notify_pages
from common.quantities import format_seconds, parse_seconds
from sandboxes.models import DEFAULT_TTL_SECONDS, MAX_TTL_SECONDS, WorkspacePolicy
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


@transaction.atomic
def set_rules(
    *, actor: Actor, longest_lifetime: str | float | None = None, presets_only: bool | None = None
) -> None:
    """None leaves a rule unchanged. Sandboxes keep the lifetimes that they have."""
    actor.require(Ability.MANAGE_WORKSPACE)
    policy = WorkspacePolicy.objects.filter(pk=actor.workspace.id)
    if longest_lifetime is not None:
        seconds = parse_longest_lifetime(longest_lifetime)
        policy.update(max_ttl_seconds=seconds)
        audit(actor, "workspace.lifetime", actor.workspace, ttl=format_seconds(seconds))
    if presets_only is not None:
        policy.update(presets_only=presets_only)
        audit(actor, "workspace.presets_only", actor.workspace, enforced=presets_only)
    notify_pages(actor.workspace.id)


def parse_longest_lifetime(text: str | float) -> int:
    return round(
        parse_seconds(text, field="longest lifetime", least=DEFAULT_TTL_SECONDS, most=MAX_TTL_SECONDS)
    )
