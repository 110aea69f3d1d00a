"""Finds what an id from a socket's `attached` message stands for."""

from common.errors import ApiError
from hypervisor.protocol.messages import TerminalReport
from sandboxes.commands.access import find_command
from sandboxes.commands.models import Command
from sandboxes.models import Sandbox
from sandboxes.terminals.access import find_terminal
from workspaces.auth.actors import Actor


def find_command_or_terminal(actor: Actor, sandbox: Sandbox, reference: str) -> Command | TerminalReport:
    try:
        return find_command(sandbox, reference)
    except ApiError:
        if terminal := find_terminal(actor, sandbox, reference):
            return terminal
        raise
