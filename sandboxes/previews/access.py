"""Who may share a preview, and which grants still hold."""

from collections.abc import Iterable

from django.conf import settings

from common.errors import ApiError
from common.names import as_id
from sandboxes.access import visible_sandboxes
from sandboxes.models import Sandbox, WorkspacePolicy
from sandboxes.previews.models import Preview, PreviewGrant
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import reload_actor
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, SignInRule


def find_preview(sandbox: Sandbox, port: int) -> Preview:
    if 0 < port < 65536 and (preview := sandbox.previews.filter(port=port).first()):
        return preview
    raise ApiError("not_found", f"Port {port} of {sandbox} has no preview.")


def find_grant(preview: Preview, reference: str) -> PreviewGrant:
    if not (key := as_id(reference)):
        raise ApiError("not_found", "Nothing was revoked. Give the link's whole id, which `ports` lists.")
    if grant := preview.grants.filter(id=key).first():
        return grant
    raise ApiError("not_found", "That link does not exist, or has been revoked.")


def may_change_sharing(actor: Actor) -> bool:
    return actor.can(Ability.MANAGE_SANDBOXES) and actor.can(Ability.REACH_OTHERS)


def require_may_change_sharing(actor: Actor) -> None:
    if not may_change_sharing(actor):
        message = "Only an owner or admin can share a preview, or end that. A token needs the full or the agent scope."
        raise ApiError("forbidden", message)


def require_may_share(actor: Actor, *, publicly: bool) -> None:
    require_may_change_sharing(actor)
    if settings.PREVIEW_SHARING == "none" or (publicly and settings.PREVIEW_SHARING == "links"):
        what = (
            "sharing previews"
            if settings.PREVIEW_SHARING == "none"
            else "public previews, but not share links"
        )
        raise ApiError("forbidden", f"The operator has turned off {what}, with SANDGLASS_PREVIEW_SHARING.")
    if actor.agent_token and not WorkspacePolicy.objects.get(pk=actor.workspace.id).agents_share_previews:
        raise ApiError(
            "forbidden",
            f"{actor.workspace} does not let an agent's token share a preview. "
            "An owner or admin can share it, or allow that under Workspace, Rules.",
        )


def grantor_of(grant: PreviewGrant, sandbox: Sandbox) -> Actor | None:
    """Returns None if the grant has expired, or its creator or their token could not make it now."""
    token = ApiToken(id=grant.token_id) if grant.token_id else None
    try:
        # How the creator signed in was checked when they made the grant.
        actor = reload_actor(
            Actor(grant.creator, sandbox.workspace, "", token, proofs=tuple(SignInRule.values))
        )
        require_may_share(actor, publicly=not grant.digest)
    except ApiError as error:
        if error.code == "unavailable":
            raise
        return None
    return actor if not grant.is_expired and visible_sandboxes(actor).filter(id=sandbox.id).exists() else None


def holding(grants: Iterable[PreviewGrant], sandbox: Sandbox) -> list[PreviewGrant]:
    """Checks each creator only once, however many links they have made."""
    verdicts: dict[object, bool] = {}

    def holds(grant: PreviewGrant) -> bool:
        if (key := (grant.creator_id, grant.token_id, not grant.digest)) not in verdicts:
            verdicts[key] = grantor_of(grant, sandbox) is not None
        return verdicts[key]

    return [grant for grant in grants if not grant.is_expired and holds(grant)]
