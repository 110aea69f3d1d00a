"""A sandbox's Terminal tab."""

import contextlib

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.models import State
from sandboxes.terminals.access import browser_terminals, find_terminal
from sandboxes.terminals.actions import signal_terminal
from sandboxes.terminals.forms import CloseTerminalForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, is_refresh, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    # The page's script reads the list once, and the page must open even if the host does not answer.
    ids = ""
    if found.state == State.RUNNING and not is_refresh(request) and not found.is_unreachable:
        with contextlib.suppress(ApiError):
            ids = " ".join(str(terminal.id) for terminal in browser_terminals(request.actor, found))
    return render_page(
        request, "sandboxes/terminals/terminal.html", {"sandbox": found, "tab": "terminal", "terminals": ids}
    )


@require_POST
@workspace_page
def close(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    request.actor.require(Ability.USE_SANDBOXES)
    terminal = find_terminal(request.actor, found, submitted(request, CloseTerminalForm).cleaned_data["id"])
    if terminal is None:
        raise ApiError("not_found", f"You have no such terminal in {found}.")
    signal_terminal(actor=request.actor, sandbox=found, terminal=terminal, name="HUP")
    return HttpResponse(status=204)
