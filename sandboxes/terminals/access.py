"""Finds a person's terminals."""

from django.db.models import QuerySet

from sandboxes.commands.models import Command
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor


def own_terminals(actor: Actor, sandbox: Sandbox) -> QuerySet[Command]:
    """Returns the terminals opened in the browser. Other terminals are tied to their clients."""
    terminals = sandbox.commands.filter(
        kind=Command.Kind.TERMINAL, creator=actor.user, state=Command.State.RUNNING
    )
    return terminals.order_by("created_at")
