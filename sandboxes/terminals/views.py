"""A sandbox's Terminal tab, and the page of a terminal that a colleague shares."""

import contextlib
from typing import Any

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.models import Sandbox, State
from sandboxes.terminals import shares
from sandboxes.terminals.access import browser_terminals, find_terminal
from sandboxes.terminals.actions import signal_terminal
from sandboxes.terminals.forms import CloseTerminalForm, ShareTerminalForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, is_refresh, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    return render_page(
        request, "sandboxes/terminals/terminal.html", {"tab": "terminal", **panel(request, found)}
    )


def panel(request: PageRequest, sandbox: Sandbox) -> dict[str, Any]:
    """The context of templates/sandboxes/terminals/panel.html."""
    # The page's script reads the list once, and the page must open even if the host does not answer.
    ids = ""
    has_processes = sandbox.state == State.RUNNING or sandbox.has_pause
    if has_processes and not is_refresh(request) and not sandbox.is_unreachable:
        with contextlib.suppress(ApiError):
            ids = " ".join(str(terminal.id) for terminal in browser_terminals(request.actor, sandbox))
    return {
        "sandbox": sandbox,
        "terminals": ids,
        "share_form": ShareTerminalForm(actor=request.actor),
        "shares": shares.visible_shares(request.actor).filter(sandbox=sandbox),
    }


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


@require_POST
@workspace_page
def share(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    actor.require(Ability.USE_SANDBOXES)
    shares.share_terminal(
        actor=actor, sandbox=found, **submitted(request, ShareTerminalForm, actor=actor).cleaned_data
    )
    return stay(request, "terminal", actor.workspace.name, found.id)


@workspace_page
def show_shared(request: PageRequest, share: str) -> HttpResponse:
    found = shares.find_share(request.actor, share)
    if request.method == "POST":
        shares.end_share(actor=request.actor, share=found)
        return stay(request, "sandboxes", request.actor.workspace.name)
    return render_page(request, "sandboxes/terminals/shared.html", {"share": found})
