"""The only way to a workspace's drives and snapshots."""

from typing import TypeVar

from django.db.models import Q, QuerySet

from common.errors import Refusal
from common.names import as_id, is_name, not_among
from sandboxes.models import Drive, Snapshot, Stored
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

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
    return _find(visible_drives(actor), actor.workspace.drives.all(), actor, reference)


def find_snapshot(actor: Actor, reference: str) -> Snapshot:
    return _find(visible_snapshots(actor), actor.workspace.snapshots.filter(is_ready=True), actor, reference)


def lock_snapshot(actor: Actor, reference: str) -> Snapshot:
    """Nobody can delete it until the transaction ends."""
    locking = visible_snapshots(actor).select_for_update(no_key=True, of=["self"])
    return _find(locking, actor.workspace.snapshots.filter(is_ready=True), actor, reference)


def require_change(actor: Actor, stored: Stored) -> None:
    """An agent may start from the team's snapshots and read its drives, but changes only its own."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if actor.agent_token and stored.token_id != actor.agent_token.id:
        advice = f" It can mount {stored}:snapshot, to read it." if stored.kind == "drive" else ""
        raise Refusal(
            "forbidden", f"An agent's token cannot change a {stored.kind} that it did not create.{advice}"
        )


def _find(candidates: QuerySet[T], history: QuerySet[T], actor: Actor, reference: str) -> T:
    name, kind = reference.strip().lower(), candidates.model.__name__.lower()
    if is_name(name):
        named = Q(name=name) | Q(id=as_id(name))
        if found := candidates.filter(named).first():
            return found
        if gone := history.filter(named).exclude(deleted_at=None).order_by("deleted_at").last():
            raise Refusal(
                "not_found", f"The {kind} {gone} was deleted at {gone.deleted_at:%Y-%m-%d %H:%M} UTC."
            )
    raise not_among(actor.workspace, kind, reference)
