"""Queues commands in order of arrival once a workspace reaches its limit of concurrent commands.

A queued command is already registered on its host, so clients attach to it as to any other command. Its arguments and
environment stay in the database, encrypted, until the host has started it.
"""

import logging
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from common.encryption import decrypt
from common.errors import ApiError
from common.notifications import notify_pages
from hypervisor.protocol.messages import CommandSpec
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.hosts.client import call_host
from sandboxes.models import WorkspacePolicy

logger = logging.getLogger(__name__)

MAX_QUEUED = 1000

# These two are `must_wait` in SQL, for a caller that has only one round trip to spend.
LOCK_QUEUE = "SELECT FROM sandboxes_workspacepolicy WHERE workspace_id = %s FOR NO KEY UPDATE"
HAS_ROOM = """(
    SELECT count(*) FILTER (WHERE state = 'queued') = 0 AND count(*) < (
        SELECT coalesce(max_commands, %s) FROM sandboxes_workspacepolicy WHERE workspace_id = %s
    )
    FROM sandboxes_command
    WHERE workspace_id = %s AND state IN ('queued', 'running') AND creator_id IS NOT NULL AND NOT is_paused
)"""


def room_parameters(workspace_id: UUID) -> list[object]:
    return [settings.MAX_CONCURRENT_COMMANDS, workspace_id, workspace_id]


def must_wait(workspace_id: UUID) -> bool:
    """Returns whether a new command must queue. The queue stays locked until the caller has added it and committed."""
    free, queued = _lock_and_count(workspace_id)
    if queued >= MAX_QUEUED:
        raise ApiError(
            "rate_limited",
            f"{MAX_QUEUED:,} commands are waiting in this workspace. Wait for some, or kill some.",
        )
    return queued > 0 or free <= 0


def advance_queue(workspace_id: UUID) -> None:
    waiting = Command.objects.filter(
        workspace_id=workspace_id, state__in=UNFINISHED, end_at=None, is_paused=False
    )
    waiting = waiting.exclude(encrypted_spec="")
    if not waiting.exists():
        return

    with transaction.atomic():
        free, _ = _lock_and_count(workspace_id)
        first = waiting.filter(state=Command.State.QUEUED).order_by("created_at").values("id")[: max(free, 0)]
        if waiting.filter(id__in=first, state=Command.State.QUEUED).update(
            state=Command.State.RUNNING, started_at=timezone.now()
        ):
            notify_pages(workspace_id)

    # This also finds commands that were marked as running, but that a crash kept from reaching their host.
    due = waiting.filter(state=Command.State.RUNNING).select_related("sandbox__disk__host")
    unreachable = set()
    for command in due.order_by("sandbox__disk__host__trouble", "created_at"):
        if command.sandbox.host in unreachable:
            continue
        try:
            with call_host(command.sandbox.host) as host:
                host.start_command(command.run_id, CommandSpec(**decrypt(command.encrypted_spec)))
        except ApiError as error:
            logger.warning("Command %s did not begin: %s", command.id, error.message)
            unreachable |= {command.sandbox.host} if error.code == "host_unreachable" else set()
        else:
            Command.objects.filter(id=command.id).update(encrypted_spec="")


def _lock_and_count(workspace_id: UUID) -> tuple[int, int]:
    limit = WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=workspace_id).command_limit
    # Sandglass's own commands take no place, since an on-start command may never end.
    commands = Command.objects.filter(workspace_id=workspace_id, state__in=UNFINISHED, creator__isnull=False)
    states = list(commands.filter(is_paused=False).values_list("state", flat=True))
    return limit - states.count(Command.State.RUNNING), states.count(Command.State.QUEUED)
