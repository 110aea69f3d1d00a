"""Finds a person's terminals, which only the sandbox's host knows of."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel

from common.names import as_id
from hypervisor.protocol.messages import TerminalReport
from sandboxes.hosts.client import call_host
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

Origin = Literal["browser", "token", "ssh"]


class Owner(BaseModel):
    """Who opened a terminal. The host stores this with the terminal, and reports it."""

    user_id: int
    email: str
    token_id: UUID | None
    origin: Origin
    opened_at: datetime
    line: str


def terminals_of(actor: Actor, sandbox: Sandbox) -> list[TerminalReport]:
    """Oldest first. This includes terminals that ended within the last minute."""
    if not sandbox.run_id or sandbox.is_gone or not actor.can(Ability.USE_SANDBOXES):
        return []
    with call_host(sandbox.host) as host:
        return [each for each in host.terminals(sandbox.id) if each.owner["user_id"] == actor.user.pk]


def browser_terminals(actor: Actor, sandbox: Sandbox) -> list[TerminalReport]:
    """Returns the terminals that a page can show again. Other terminals are tied to their clients."""
    return [
        t for t in terminals_of(actor, sandbox) if t.state == "running" and t.owner["origin"] == "browser"
    ]


def find_terminal(actor: Actor, sandbox: Sandbox, reference: str | UUID) -> TerminalReport | None:
    if not (terminal_id := as_id(str(reference))):
        return None
    return next((terminal for terminal in terminals_of(actor, sandbox) if terminal.id == terminal_id), None)
