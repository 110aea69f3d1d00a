"""Access checks for sandboxes. Pages, the API and sockets find a sandbox only through these functions."""

from uuid import UUID

from django.db.models import Q, QuerySet
from django.http import StreamingHttpResponse

from common.errors import ApiError
from common.names import as_id, is_name, not_found_error
from sandboxes.models import GONE_OR_GOING, Sandbox, Sharing, State, Stored, WorkspacePolicy
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import reload_actor
from workspaces.auth.cache import AccessCache
from workspaces.auth.cache_versions import announce_change
from workspaces.auth.roles import ROLES_WITH, Ability
from workspaces.models import ApiToken, AuditEvent, SignInRule, User, Workspace
from workspaces.web.downloads import with_access_check

_running = AccessCache[Sandbox]()


def workspace_policy_of(actor: Actor) -> WorkspacePolicy:
    actor.require(Ability.SEE_SANDBOXES)
    # Reload the policy, and cache it on the workspace for the rest of the request.
    actor.workspace.policy = workspace_policy = WorkspacePolicy.objects.get(pk=actor.workspace.id)
    return workspace_policy


def visible_sandboxes(actor: Actor) -> QuerySet[Sandbox]:
    actor.require(Ability.SEE_SANDBOXES)
    sandboxes = Sandbox.objects.filter(workspace=actor.workspace)
    if actor.agent_token:
        sandboxes = sandboxes.filter(token=actor.agent_token)
    if not actor.can(Ability.REACH_OTHERS):
        named = Sharing.members.through.objects.filter(user=actor.user).values("sharing")
        own = Q(creator_email=actor.user.email) if actor.role in ROLES_WITH[Ability.MANAGE_SANDBOXES] else Q()
        sandboxes = sandboxes.filter(Q(sharing__is_restricted=False) | Q(id__in=named) | own)
    return sandboxes


def may_control(actor: Actor, created: Sandbox | Stored) -> bool:
    """Owners and admins start, stop, change and delete anything, and a developer what they created."""
    return actor.can(Ability.MANAGE_SANDBOXES) and _is_in_reach(actor, created)


def require_control(actor: Actor, sandbox: Sandbox) -> None:
    actor.require(Ability.MANAGE_SANDBOXES)
    if not _is_in_reach(actor, sandbox):
        message = (
            f"Only an owner, an admin or its creator, {sandbox.creator_email}, can do that to {sandbox}."
        )
        raise ApiError("forbidden", message)


def may_see_cost(actor: Actor, sandbox: Sandbox) -> bool:
    return actor.can(Ability.SEE_PRICES) and _is_in_reach(actor, sandbox)


def _is_in_reach(actor: Actor, created: Sandbox | Stored) -> bool:
    return actor.can(Ability.REACH_OTHERS) or created.creator_email == actor.user.email


def sandboxes_still_usable(user: User, workspace: Workspace, token_id: UUID | None) -> QuerySet[Sandbox]:
    """Returns what a user may use now, with a token that may have been revoked since they last acted."""
    try:
        # How a person signed in is checked when they connect. What they have left running has no session.
        token = ApiToken(id=token_id) if token_id else None
        actor = reload_actor(Actor(user, workspace, "", token, proofs=tuple(SignInRule.values)))
        actor.require(Ability.USE_SANDBOXES)
    except ApiError:
        return Sandbox.objects.none()
    return visible_sandboxes(actor)


def listed_sandboxes(actor: Actor) -> QuerySet[Sandbox]:
    """Joins everything that a list shows of each sandbox. For a single sandbox, the joins cost more than they save."""
    return (
        visible_sandboxes(actor)
        .select_related(
            "size",
            "disk__host",
            "disk__snapshot",
            "disk__image",
            "sharing",
            "checkout",
            "drive_wait",
            "setup",
            "pause",
            "forked_from",
            "run__hold",
            "run__use",
            "workspace__policy",
        )
        .defer("disk__image__layers")
    )


def find_sandbox(actor: Actor, reference: str, *, also: str = "disk") -> Sandbox:
    """Finds a sandbox by id or by name. A deleted or expired sandbox can be found only by id."""
    sandboxes = visible_sandboxes(actor).select_related("disk__host", also)
    name = reference.strip().lower()
    if sandbox_id := as_id(reference):
        sandbox = sandboxes.filter(id=sandbox_id).first()
    else:
        sandbox = _find_named(sandboxes.filter(name=name)) if is_name(name) else None

    if sandbox is None:
        raise not_found_error(actor.workspace, "sandbox", reference, listed_by="sandboxes list")
    return sandbox


def find_sandbox_for_use(actor: Actor, reference: str) -> Sandbox:
    """Like `find_sandbox`, but needs no query for a running sandbox that the actor used a moment ago.

    Requests share the result, so do not change it. Its state, run, host and variables are current.
    """
    name = str(as_id(reference) or reference.strip().lower())[:100]
    return _running.get(
        (actor.user.pk, actor.token_id, actor.workspace.id, actor.role, name),
        lambda: find_sandbox(actor, reference, also="checkout"),
        subject=cache_subject(name),
        is_usable=lambda sandbox: sandbox.state == State.RUNNING,
    )


def forget_cached(sandbox: Sandbox) -> None:
    """Call this when a running sandbox changes in a way that `find_sandbox_for_use` must show."""
    announce_change(cache_subject(str(sandbox.id)), cache_subject(sandbox.name))


def cache_subject(id_or_name: str) -> str:
    return f"sandbox:{id_or_name!a}"


def _find_named(candidates: QuerySet[Sandbox]) -> Sandbox | None:
    """If the latest sandbox with this name is gone, the error says whether it expired or was deleted."""
    sandbox = candidates.exclude(state__in=GONE_OR_GOING).first() or candidates.order_by("created_at").last()
    if sandbox and sandbox.state == State.EXPIRED:
        fate = f"expired at {sandbox.expires_at:%Y-%m-%d %H:%M} UTC, and was deleted with its files."
    elif sandbox and sandbox.state == State.DELETED:
        fate = f"is deleted. {sandbox.reason}"
    else:
        return sandbox
    raise ApiError("not_found", f"The sandbox {sandbox} {fate} Create a new one.")


def activity_of(sandbox: Sandbox) -> QuerySet[AuditEvent]:
    return AuditEvent.objects.filter(workspace_id=sandbox.workspace_id, subject_id=str(sandbox.id))


def ending_with_access(download: StreamingHttpResponse, sandbox: Sandbox) -> StreamingHttpResponse:
    return with_access_check(download, lambda actor: find_sandbox_for_use(actor, str(sandbox.id)))
