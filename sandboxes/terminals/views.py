"""A sandbox's Terminal tab."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox
from sandboxes.commands.access import find_command
from sandboxes.commands.actions import signal_command
from sandboxes.terminals.access import own_terminals
from sandboxes.terminals.forms import CloseTerminalForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    ids = " ".join(str(command.id) for command in own_terminals(request.actor, found))
    return render_page(
        request, "sandboxes/terminals/terminal.html", {"sandbox": found, "tab": "terminal", "terminals": ids}
    )


@require_POST
@workspace_page
def close(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    request.actor.require(Ability.USE_SANDBOXES)
    terminal = find_command(found, submitted(request, CloseTerminalForm).cleaned_data["id"], request.actor)
    signal_command(actor=request.actor, command=terminal, name="HUP")
    return HttpResponse(status=204)
