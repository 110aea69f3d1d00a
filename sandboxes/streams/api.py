"""The route that signals a command or a terminal, which a socket's client knows by the same kind of id."""

from ninja import Router
from pydantic import StrictInt

from sandboxes.access import find_sandbox_for_use
from sandboxes.commands.actions import signal_command
from sandboxes.commands.models import Command
from sandboxes.commands.schemas import CommandSchema
from sandboxes.streams.access import find_command_or_terminal
from sandboxes.terminals.actions import signal_terminal
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Commands"])


class Signal(Body):
    signal: StrictInt | str = "KILL"


@router.post(
    "/sandboxes/{sandbox}/commands/{command}/kill", response=CommandSchema, summary="Signal a command"
)
def kill(request: ApiRequest, sandbox: str, command: str, payload: Signal | None = None) -> CommandSchema:
    """`KILL`, the default, also ends all of the command's descendants."""
    actor, name = request.auth, (payload or Signal()).signal
    found = find_command_or_terminal(actor, place := find_sandbox_for_use(actor, sandbox), command)
    if isinstance(found, Command):
        return CommandSchema.of(signal_command(actor=actor, command=found, name=name))
    return CommandSchema.of(signal_terminal(actor=actor, sandbox=place, terminal=found, name=name))
