"""Copies the outcomes of commands from their host into the database."""

from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.utils import timezone

from common.errors import ApiError
from common.notifications import notify_pages
from hypervisor.protocol.messages import CommandReport
from sandboxes.background import queue_for_worker
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.hosts.client import call_host

# If a host does not know a command of this age, the command is lost, and not merely on its way.
LOST_AFTER = timedelta(minutes=2)

# The commit need not wait for the disk, because the sweep would copy a lost outcome from the host again.
_RECORD_END = """
    WITH ended AS (
        UPDATE sandboxes_command SET state = %s, exit_code = %s, ended_at = %s, output_bytes = %s, sealed_spec = ''
        WHERE id = %s AND state IN ('queued', 'running') RETURNING id
    )
    SELECT
        EXISTS (SELECT FROM ended),
        EXISTS (SELECT FROM sandboxes_command WHERE workspace_id = %s AND state = 'queued'),
        set_config('synchronous_commit', 'off', true)
"""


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

    outcome = [command.state, command.exit_code, command.ended_at, command.output_bytes]
    with connection.cursor() as cursor:
        cursor.execute(_RECORD_END, [*outcome, command.id, command.workspace_id])
        has_just_ended, is_awaited, _ = cursor.fetchone()

    if has_just_ended:
        notify_pages(command.workspace_id)
    if has_just_ended and is_awaited:
        # The next command may be for another host or a hung guest, and this command's client must not wait for that.
        queue_for_worker("start_queued", command.workspace_id, settings.SWEEP_SECONDS)
    return command


def _interrupt(command: Command) -> Command:
    report = CommandReport(id=command.id, state="interrupted", seconds=0, output_bytes=0, first_offset=0)
    return record_outcome(command, report)
