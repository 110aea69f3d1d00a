"""Writes a listed command's row and its audit row, before the command is sent to its host."""

import uuid
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.utils import timezone

from common.encryption import encrypt
from common.errors import ApiError
from common.notifications import notify_pages
from common.sql import insert_clause
from hypervisor.protocol.messages import CommandSpec
from sandboxes.commands.forced_ends import withdraw
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.queue import HAS_ROOM, LOCK_QUEUE, must_wait, room_parameters
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit_row
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import AuditEvent

# After one of these errors, the command may have reached the guest after all.
_UNCERTAIN = ("host_unreachable", "guest_error", "unavailable")


class Registered(NamedTuple):
    command: Command
    spec: CommandSpec
    is_new: bool

    def undo(self, error: ApiError) -> None:
        """Makes sure that a command whose request has failed does not run on."""
        if self.is_new and error.code not in _UNCERTAIN:
            Command.objects.filter(id=self.command.id).delete()
            notify_pages(self.command.workspace_id)
        elif self.command.creator_id:
            withdraw(self.command)


def register(actor: Actor, sandbox: Sandbox, invocation: Invocation, idempotency_key: str) -> Registered:
    """Repeating an idempotency key finds the same command."""
    actor.require(Ability.USE_SANDBOXES)
    key = ascii((actor.user.pk, idempotency_key))
    spec = invocation.spec(sandbox, uuid.uuid5(sandbox.id, key) if idempotency_key else uuid.uuid4())
    command = _build(sandbox, spec, invocation)
    command.creator, command.creator_email = actor.user, actor.user.email
    command.token_id = actor.token_id
    command.request_digest = invocation.digest(key) if idempotency_key else ""
    event = audit_row(actor, "command.run", sandbox, command=str(spec.id), line=command.line[:500])

    if sandbox.state != State.RUNNING or not _insert_if_it_can_run(command, event):
        if earlier := sandbox.commands.filter(id=spec.id).first():
            return _repeated(earlier, command, spec)
        command.sandbox = ready_for_use(
            actor, Sandbox.objects.select_related("disk__host").get(id=sandbox.id)
        )
        _insert_or_queue(command, spec, event)
    notify_pages(sandbox.workspace_id)
    return Registered(command, spec, is_new=True)


def register_own(sandbox: Sandbox, purpose: str, invocation: Invocation) -> Registered:
    """Registers one of Sandglass's own commands, which skips the queue. A boot has one for each `purpose`."""
    assert sandbox.run
    spec = invocation.spec(sandbox, uuid.uuid5(sandbox.run.boot_id, purpose))
    if earlier := sandbox.commands.filter(id=spec.id).first():
        return Registered(earlier, spec, is_new=False)

    command = _build(sandbox, spec, invocation)
    command.creator_email = sandbox.creator_email
    Command.objects.bulk_create([command], ignore_conflicts=True)
    notify_pages(sandbox.workspace_id)
    return Registered(command, spec, is_new=True)


def _build(sandbox: Sandbox, spec: CommandSpec, invocation: Invocation) -> Command:
    return Command(
        workspace_id=sandbox.workspace_id,
        id=spec.id,
        sandbox=sandbox,
        # A sandbox that has no run yet is started before the row is saved.
        run_id=sandbox.run_id or uuid.UUID(int=0),
        line=invocation.line(spec.env),
        is_over_ssh=invocation.over_ssh,
        started_at=timezone.now(),
    )


def _insert_if_it_can_run(command: Command, event: AuditEvent) -> bool:
    """Inserts both rows in one round trip, unless the command exists, must queue, or has no run to run in.

    The lock is a statement of its own, because a statement does not see what was committed while it waited.
    """
    (insert_command, command_values), (insert_event, event_values) = (
        insert_clause(command),
        insert_clause(event),
    )
    statement = f"""
        {LOCK_QUEUE};
        WITH command AS (
            {insert_command} FROM sandboxes_sandbox
            WHERE id = %s AND run_id = %s AND state = 'running' AND {HAS_ROOM}
            ON CONFLICT DO NOTHING RETURNING id
        )
        {insert_event} FROM command
    """
    place: list[Any] = [command.sandbox_id, command.run_id, *room_parameters(command.workspace_id)]
    with connection.cursor() as cursor:
        cursor.execute(statement, [command.workspace_id, *command_values, *place, *event_values])
        cursor.nextset()
        return bool(cursor.rowcount)


@transaction.atomic
def _insert_or_queue(command: Command, spec: CommandSpec, event: AuditEvent) -> None:
    assert command.sandbox.run_id
    command.run_id = command.sandbox.run_id
    if must_wait(command.workspace_id):
        command.state, command.started_at = Command.State.QUEUED, None
        command.encrypted_spec = encrypt(spec.model_dump() | {"id": str(spec.id)})
        spec.queued = True
    else:
        command.started_at = timezone.now()
    # A duplicate of this request may be inserting the same row. The host starts the command once for both.
    Command.objects.bulk_create([command], ignore_conflicts=True)
    event.save()


def _repeated(earlier: Command, wanted: Command, spec: CommandSpec) -> Registered:
    if earlier.request_digest not in ("", wanted.request_digest):
        raise ApiError(
            "conflict", "That key was used for a different command.", api_advice="Use a new Idempotency-Key."
        )
    spec.queued = earlier.state == Command.State.QUEUED
    return Registered(earlier, spec, is_new=False)
