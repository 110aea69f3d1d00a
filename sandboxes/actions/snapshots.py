"""Saves a sandbox's whole disk under a name, and deletes such snapshots."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Sum
from django.utils import timezone

from billing.metering import meters
from common.names import clean_name
from common.nudges import nudge
from common.refusals import Refusal
from sandboxes.access import activity_of, listed_commands
from sandboxes.hosts.calls import calling
from sandboxes.models import Sandbox, Snapshot, State
from sandboxes.storage import erasure
from sandboxes.storage.access import require_change, visible_snapshots
from sandboxes.storage.limits import check_room_for
from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.roles import Ability

# Longer than a host is waited for. By then, the request that was making it has died.
ABANDON_AFTER = timedelta(minutes=10)


def save_snapshot(*, actor: Actor, sandbox: Sandbox, name: str) -> Snapshot:
    """A running sandbox goes on. Its drives and variables are no part of it."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if sandbox.wanted not in (State.RUNNING, State.STOPPED) or not sandbox.first_started_at:
        raise Refusal("conflict", f"The sandbox {sandbox} is {sandbox.state}, and has no disk to save.")

    snapshot = _insert(actor, sandbox, clean_name(name))
    try:
        with calling(sandbox.host) as host:
            snapshot.used_bytes = host.save_snapshot(snapshot.id, sandbox.id)
    except Refusal:
        with transaction.atomic():
            erasure.mark_deleted(snapshot)
        raise

    with transaction.atomic():
        snapshot.is_ready, snapshot.erase_at = True, None
        snapshot.save(update_fields=["is_ready", "erase_at", "used_bytes"])
        meters.record_size(
            snapshot.workspace_id, snapshot.subject, snapshot.used_bytes, token_id=snapshot.token_id
        )
        audit(actor, "snapshot.create", snapshot, sandbox=sandbox.name)
        audit(actor, "sandbox.snapshot", sandbox, snapshot=snapshot.name)
        nudge(snapshot.workspace_id)
    return snapshot


def delete_snapshot(*, actor: Actor, snapshot: Snapshot) -> Snapshot:
    """Sandboxes that were made from it have their own disks, and are not affected."""
    require_change(actor, snapshot)
    with transaction.atomic():
        snapshot = Snapshot.objects.select_for_update(no_key=True).get(id=snapshot.id)
        if copy := snapshot.sandboxes.filter(state=State.STARTING, first_started_at=None).first():
            raise Refusal(
                "conflict", f"The sandbox {copy} is being created from {snapshot}. Try again once it runs."
            )
        if not snapshot.deleted_at:
            audit(actor, "snapshot.delete", snapshot)
            erasure.mark_deleted(snapshot)
    erasure.erase(snapshot)
    return snapshot


@transaction.atomic
def _insert(actor: Actor, sandbox: Sandbox, name: str) -> Snapshot:
    check_room_for(actor, "snapshot", visible_snapshots(actor).count())
    details = {
        **{field: getattr(sandbox, field) for field in ("host", "size", "disk_gib", "labels")},
        "source": sandbox,
        "creator_email": actor.user.email,
        "token": actor.token,
        "setup_seconds": _setup_seconds(sandbox),
        "erase_at": timezone.now() + ABANDON_AFTER,
    }
    snapshot, is_new = Snapshot.objects.get_or_create(
        workspace=actor.workspace, name=name, deleted_at=None, defaults=details
    )
    if not is_new:
        message = f"There is already a snapshot named {name}. Delete it, or choose another name."
        raise Refusal("conflict", message, field="name")
    return snapshot


def _setup_seconds(sandbox: Sandbox) -> float:
    """The time that its commands took. If someone worked in a terminal, all the time that it has run."""
    commands = listed_commands(sandbox).aggregate(total=Sum(F("ended_at") - F("started_at")))["total"]
    ran = sum(
        ((run.ended_at or timezone.now()) - run.started_at for run in sandbox.runs.all() if run.started_at),
        timedelta(),
    )
    by_hand = activity_of(sandbox).filter(action="terminal.open").exists()
    own = ran if by_hand else min(commands or timedelta(), ran)
    return own.total_seconds() + (sandbox.snapshot.setup_seconds if sandbox.snapshot else 0)
