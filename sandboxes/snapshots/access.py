"""Access checks for snapshots. Pages and the API find a snapshot only through these functions."""

from django.db.models import QuerySet

from sandboxes.models import Snapshot
from sandboxes.storage.access import find_stored, in_reach
from workspaces.auth.actors import Actor


def visible_snapshots(actor: Actor, *, is_granted: bool = False) -> QuerySet[Snapshot]:
    ready = actor.workspace.snapshots.filter(deleted_at=None, is_ready=True)
    return in_reach(actor, ready.select_related("host", "size", "source__disk__image"), is_granted=is_granted)


def find_snapshot(actor: Actor, reference: str) -> Snapshot:
    return find_stored(
        visible_snapshots(actor), actor.workspace.snapshots.filter(is_ready=True), actor, reference
    )


def lock_snapshot(actor: Actor, reference: str, *, is_granted: bool = False) -> Snapshot:
    """Finds a snapshot, and keeps it from being deleted until the transaction ends."""
    locking = visible_snapshots(actor, is_granted=is_granted).select_for_update(no_key=True, of=["self"])
    return find_stored(locking, actor.workspace.snapshots.filter(is_ready=True), actor, reference)
