"""Copies the outcomes of commands from their host into the database."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from common.errors import ApiError
from common.notifications import notify_pages
from hypervisor.protocol.messages import CommandReport
from sandboxes.access import activity_of
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.queue import advance_queue
from sandboxes.hosts.client import call_host
from workspaces.audit.log import audit

# If a host does not know a command of this age, the command is lost, and not merely on its way.
LOST_AFTER = timedelta(minutes=2)


def refresh_command(command: Command, *, wait_seconds: float = 0) -> Command:
    """Asks the host for the command's state, waiting up to `wait_seconds` for the command to end."""
    if command.is_finished:
        return command
    if command.sandbox.host.is_revoked:
        return _interrupt(command)

    try:
        with call_host(command.sandbox.host) as host:
            report = host.command(command.sandbox_id, command.id, wait_seconds=wait_seconds)
    except ApiError as error:
        if error.code != "not_found":
            raise
        if timezone.now() - command.created_at < LOST_AFTER and not command.run.ended_at:
            return command
        return _interrupt(command)
    return record_outcome(command, report)


def record_outcome(command: Command, report: CommandReport) -> Command:
    command.output_bytes = report.output_bytes
    if report.state in UNFINISHED or command.is_finished:
        return command

    if command.started_at is None:
        command.started_at = (
            Command.objects.filter(id=command.id).values_list("started_at", flat=True).first()
        )
    now = timezone.now()
    command.state = report.state
    command.exit_code = report.exit_code
    command.ended_at = min((command.started_at or now) + timedelta(seconds=report.seconds), now)

    changes = {name: getattr(command, name) for name in ("state", "exit_code", "ended_at", "output_bytes")}
    with transaction.atomic():
        unfinished = Command.objects.filter(id=command.id, state__in=UNFINISHED)
        has_just_ended = unfinished.update(encrypted_spec="", **changes)
        if has_just_ended and command.kind != Command.Kind.COMMAND:
            _audit_end_of_terminal(command)

    if has_just_ended and command.kind == Command.Kind.COMMAND:
        notify_pages(command.workspace_id)
        advance_queue(command.workspace_id)
    return command


def _audit_end_of_terminal(command: Command) -> None:
    """Only the audit log tells a terminal of the CLI or SSH from the other private commands."""
    openings = activity_of(command.sandbox).filter(action="terminal.open", created_at__gte=command.created_at)
    if openings.filter(detail__command=str(command.id)).exists():
        detail = {"opened_by": command.creator_email, "state": command.state, "seconds": int(command.seconds)}
        audit(command.workspace, "terminal.end", command.sandbox, command=str(command.id), **detail)


def _interrupt(command: Command) -> Command:
    report = CommandReport(id=command.id, state="interrupted", seconds=0, output_bytes=0, first_offset=0)
    return record_outcome(command, report)
