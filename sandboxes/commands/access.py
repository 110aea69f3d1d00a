"""Finds the commands of a sandbox."""

from common.errors import ApiError, quoted
from common.names import as_id
from sandboxes.commands.models import Command
from sandboxes.models import Sandbox


def find_command(sandbox: Sandbox, reference: str) -> Command:
    """Finds a command by id, or the newest by "last"."""
    if reference == "last":
        command = sandbox.commands.order_by("-created_at").first()
    else:
        command = sandbox.commands.filter(id=command_id).first() if (command_id := as_id(reference)) else None

    if command is None:
        missing = "has run no command" if reference == "last" else f"has no command {quoted(reference)}"
        raise ApiError("not_found", f"The sandbox {sandbox} {missing}.")
    return command
