"""Sets the longest lifetime, whether developers are held to presets, and whether agents may share previews."""

from django.db import transaction

from common.notifications import notify_pages
from common.quantities import format_seconds, parse_seconds
from sandboxes.models import DEFAULT_TTL_SECONDS, MAX_TTL_SECONDS, WorkspacePolicy
from sandboxes.previews.models import PreviewGrant
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.revocation import announce_revocation
from workspaces.auth.roles import Ability
from workspaces.models import Scope


@transaction.atomic
def set_rules(
    *,
    actor: Actor,
    longest_lifetime: str | float | None = None,
    presets_only: bool | None = None,
    agents_share_previews: bool | None = None,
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
    if agents_share_previews is not None:
        policy.update(agents_share_previews=agents_share_previews)
        audit(actor, "workspace.agents_share_previews", actor.workspace, allowed=agents_share_previews)
    if agents_share_previews is False:
        PreviewGrant.objects.filter(
            preview__sandbox__workspace=actor.workspace, token__scope=Scope.AGENT
        ).delete()
        announce_revocation()
    notify_pages(actor.workspace.id)


def parse_longest_lifetime(text: str | float) -> int:
    return round(
        parse_seconds(text, field="longest lifetime", least=DEFAULT_TTL_SECONDS, most=MAX_TTL_SECONDS)
    )
