"""Ends the commands that must not continue, whether or not a client is attached to them.

These are the queued commands of a user who has lost access, and any command whose request reported a failure.
Each gets an `end_at`, and the sweep retries until the command's host answers.
"""

import signal
from collections import defaultdict
from datetime import timedelta
from uuid import UUID

from django.db.models import F
from django.utils import timezone

from common.errors import ApiError
from sandboxes.access import sandboxes_still_usable
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.hosts.client import call_host
from workspaces.auth.revocation import claim_review
from workspaces.models import User, Workspace

RETRY_AFTER = timedelta(seconds=10)


def withdraw(command: Command) -> None:
    """Schedules the end of a command whose request failed. If the client retries in time, the command is kept."""
    Command.objects.filter(id=command.id, is_confirmed=False).update(end_at=timezone.now() + RETRY_AFTER)


def confirm(command: Command) -> None:
    """Keeps a command because a request with its idempotency key succeeded, even if another such request fails."""
    Command.objects.filter(id=command.id, is_confirmed=False).update(is_confirmed=True, end_at=None)


def claim_commands_to_end() -> list[UUID]:
    """Claims the commands that are due to end, so that only one sweep gets each. The claim also schedules a retry."""
    if claim_review("queued commands"):
        _schedule_revoked_commands()

    now = timezone.now()
    due = Command.objects.filter(state__in=UNFINISHED, end_at__lte=now, is_paused=False)
    ids = due.filter(sandbox__disk__host__trouble="").values_list("id", flat=True)
    return [pk for pk in ids if due.filter(id=pk).update(end_at=now + RETRY_AFTER)]


def end_if_due(command_id: UUID) -> None:
    still_due = Command.objects.filter(id=command_id, state__in=UNFINISHED, end_at__isnull=False)
    if not (command := still_due.select_related("sandbox__disk__host").first()):
        return

    try:
        with call_host(command.sandbox.host) as host:
            report = host.signal_command(command.sandbox_id, command.id, signal.SIGKILL)
    except ApiError as error:
        if error.code == "not_found":
            # The command never reached its host. Deleting the row lets its idempotency key start it again.
            still_due.delete()
    else:
        record_outcome(command, report)


def _schedule_revoked_commands() -> None:
    """A command that has started belongs to the sandbox, and continues even if its creator loses access."""
    queued = Command.objects.filter(state=Command.State.QUEUED, creator__isnull=False, end_at=None)
    now = timezone.now()
    from_browsers = queued.filter(token_id=None, is_over_ssh=False)
    from_browsers.filter(created_at__lt=F("creator__reclaimed_at")).update(end_at=now)

    by_creator: dict[tuple[User, Workspace, UUID | None], list[Command]] = defaultdict(list)
    for command in queued.select_related("creator", "workspace").defer("line", "encrypted_spec"):
        assert command.creator
        by_creator[command.creator, command.workspace, command.token_id].append(command)

    for creator, commands in by_creator.items():
        theirs = queued.filter(id__in=[command.id for command in commands])
        theirs.exclude(sandbox__in=sandboxes_still_usable(*creator)).update(end_at=now)
