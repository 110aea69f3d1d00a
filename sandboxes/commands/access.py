"""Finds the commands of a sandbox."""

from django.db.models import QuerySet

from common.errors import ApiError, quoted
from common.names import as_id
from sandboxes.commands.models import Command
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


def listed_commands(sandbox: Sandbox) -> QuerySet[Command]:
    return sandbox.commands.filter(kind=Command.Kind.COMMAND)


def find_command(sandbox: Sandbox, reference: str, actor: Actor | None = None) -> Command:
    """Finds a command by id, or the newest by "last". With an actor, also finds their terminals and connections."""
    commands = (
        listed_commands(sandbox) | sandbox.commands.filter(creator=actor.user)
        if actor and actor.can(Ability.USE_SANDBOXES)
        else listed_commands(sandbox)
    )
    if reference == "last":
        command = listed_commands(sandbox).order_by("-created_at").first()
    else:
        command = commands.filter(id=command_id).first() if (command_id := as_id(reference)) else None

    if command is None:
        missing = "has run no command" if reference == "last" else f"has no command {quoted(reference)}"
        raise ApiError("not_found", f"The sandbox {sandbox} {missing}.")
    return command
