"""The only way to a workspace's drives and snapshots."""

from typing import TypeVar

from django.db.models import Q, QuerySet

from common.names import as_id, is_name, not_among
from common.refusals import Refusal
from sandboxes.models import Drive, Snapshot, Stored
from workspaces.actors import Actor
from workspaces.roles import Ability

T = TypeVar("T", Drive, Snapshot)


def visible_drives(actor: Actor) -> QuerySet[Drive]:
    actor.require(Ability.SEE_STORAGE)
    return actor.workspace.drives.filter(deleted_at=None).select_related("host")


def visible_snapshots(actor: Actor) -> QuerySet[Snapshot]:
    actor.require(Ability.SEE_STORAGE)
    return actor.workspace.snapshots.filter(deleted_at=None, is_ready=True).select_related(
        "host", "size", "source"
    )


def find_drive(actor: Actor, reference: str) -> Drive:
    return _find(visible_drives(actor), actor, reference)


def find_snapshot(actor: Actor, reference: str) -> Snapshot:
    return _find(visible_snapshots(actor), actor, reference)


def require_change(actor: Actor, stored: Stored) -> None:
    """An agent may start from the team's snapshots and read its drives, but changes only its own."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if actor.agent_token and stored.token_id != actor.agent_token.id:
        advice = f" It can mount {stored}:snapshot, to read it." if stored.kind == "drive" else ""
        raise Refusal(
            "forbidden", f"An agent's token cannot change a {stored.kind} that it did not create.{advice}"
        )


def _find(candidates: QuerySet[T], actor: Actor, reference: str) -> T:
    name = reference.strip().lower()
    if is_name(name) and (found := candidates.filter(Q(name=name) | Q(id=as_id(name))).first()):
        return found
    raise not_among(actor.workspace, candidates.model.__name__.lower(), reference)
