"""Finds a drive or a snapshot by name, and decides who may change it."""

from typing import TypeVar

from django.db.models import Q, QuerySet

from common.errors import ApiError
from common.names import as_id, is_name, not_found_error
from sandboxes.models import ImageJob, Stored
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

T = TypeVar("T", bound=Stored)
Created = TypeVar("Created", bound=Stored | ImageJob)


def in_reach(actor: Actor, rows: QuerySet[Created], *, is_granted: bool = False) -> QuerySet[Created]:
    """A developer reaches their own drives and snapshots. A preset grants them the use of those that it names."""
    actor.require(Ability.SEE_STORAGE)
    return (
        rows if is_granted or actor.can(Ability.REACH_OTHERS) else rows.filter(creator_email=actor.user.email)
    )


def refuse_if_in_preset(stored: Stored) -> None:
    """Presets go by name, so another drive, snapshot or image could otherwise take this one's place."""
    for preset in () if stored.deleted_at else stored.workspace.presets.all():
        if stored.name in (
            preset.drive_names if stored.kind == "drive" else [preset.options.get(stored.kind)]
        ):
            message = f"The preset {preset} uses the {stored.kind} {stored}. An admin can change or delete the preset."
            raise ApiError("conflict", message)


def require_change(actor: Actor, stored: Stored) -> None:
    """An agent may start from the workspace's snapshots and read its drives, but may change only those it created."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if actor.agent_token and stored.token_id != actor.agent_token.id:
        raise ApiError(
            "forbidden",
            f"An agent's token cannot change the {stored.kind} {stored}, which it did not create.",
            api_advice=f"It can mount {stored}:snapshot, to read it." if stored.kind == "drive" else "",
        )


def find_stored(candidates: QuerySet[T], history: QuerySet[T], actor: Actor, reference: str) -> T:
    name, kind = reference.strip().lower(), candidates.model.__name__.lower()
    if is_name(name):
        named = Q(name=name) | Q(id=as_id(name))
        if found := candidates.filter(named).first():
            return found
        if (
            gone := in_reach(actor, history)
            .filter(named)
            .exclude(deleted_at=None)
            .order_by("deleted_at")
            .last()
        ):
            raise ApiError(
                "not_found", f"The {kind} {gone} was deleted at {gone.deleted_at:%Y-%m-%d %H:%M} UTC."
            )
    raise not_found_error(actor.workspace, kind, reference)
