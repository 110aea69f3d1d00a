"""Ends the commands that must not continue, whether or not a client is attached to them.

These are the terminals, connections and queued commands of a user who has lost access, and any command whose request
reported a failure. Each gets an `end_at`, and the sweep retries until the command's host answers.
"""

import signal
from collections import defaultdict
from datetime import timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from common.errors import ApiError
from sandboxes.access import visible_sandboxes
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.hosts.client import call_host
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import reload_actor
from workspaces.auth.revocation import claim_review
from workspaces.auth.roles import Ability
from workspaces.models import ApiToken, User, Workspace

RETRY_AFTER = timedelta(seconds=10)


def withdraw(command: Command) -> None:
    """Schedules the end of a command whose request failed. If the client retries in time, the command is kept."""
    Command.objects.filter(id=command.id, is_confirmed=False).update(end_at=timezone.now() + RETRY_AFTER)


def confirm(command: Command) -> None:
    """Keeps a command because a request with its idempotency key succeeded, even if another such request fails."""
    Command.objects.filter(id=command.id, is_confirmed=False).update(is_confirmed=True, end_at=None)


def claim_commands_to_end() -> list[UUID]:
    """Claims the commands that are due to end, so that only one sweep gets each. The claim also schedules a retry."""
    if claim_review():
        _schedule_revoked_commands()

    now = timezone.now()
    due = Command.objects.filter(state__in=UNFINISHED, end_at__lte=now)
    ids = due.filter(sandbox__disk__host__trouble="").values_list("id", flat=True)
    return [pk for pk in ids if due.filter(id=pk).update(end_at=now + RETRY_AFTER)]


def end_now(command_id: UUID) -> None:
    """Ends a command. If its host does not answer, the sweep tries again."""
    Command.objects.filter(id=command_id).update(end_at=timezone.now() + RETRY_AFTER)
    end_if_due(command_id)


def end_if_due(command_id: UUID) -> None:
    """Sends SIGHUP to a terminal or a connection, and SIGKILL to any other command."""
    still_due = Command.objects.filter(id=command_id, state__in=UNFINISHED, end_at__isnull=False)
    if not (command := still_due.select_related("sandbox__disk__host").first()):
        return

    number = signal.SIGKILL if command.kind == Command.Kind.COMMAND else signal.SIGHUP
    try:
        with call_host(command.sandbox.host) as host:
            report = host.signal_command(command.sandbox_id, command.id, number)
    except ApiError as error:
        if error.code == "not_found":
            # The command never reached its host. Deleting the row lets its idempotency key start it again.
            still_due.delete()
    else:
        record_outcome(command, report)


def _schedule_revoked_commands() -> None:
    """A listed command that has started belongs to the sandbox, and continues even if its creator loses access."""
    personal = Command.objects.filter(state__in=UNFINISHED, creator__isnull=False, end_at=None).filter(
        ~Q(kind=Command.Kind.COMMAND) | Q(state=Command.State.QUEUED)
    )
    now = timezone.now()
    from_browsers = personal.filter(token_id=None, is_over_ssh=False)
    from_browsers.filter(created_at__lt=F("creator__reclaimed_at")).update(end_at=now)

    by_creator: dict[tuple[User, Workspace, UUID | None], list[Command]] = defaultdict(list)
    for command in personal.select_related("creator", "workspace").defer("line", "encrypted_spec"):
        assert command.creator
        by_creator[command.creator, command.workspace, command.token_id].append(command)

    for creator, commands in by_creator.items():
        theirs = personal.filter(id__in=[command.id for command in commands])
        _no_longer_permitted(theirs, *creator).update(end_at=now)


def _no_longer_permitted(
    commands: QuerySet[Command], user: User, workspace: Workspace, token_id: UUID | None
) -> QuerySet[Command]:
    try:
        actor = reload_actor(Actor(user, workspace, "", ApiToken(id=token_id) if token_id else None))
        actor.require(Ability.USE_SANDBOXES)
    except ApiError:
        return commands
    return commands.exclude(sandbox__in=visible_sandboxes(actor))
