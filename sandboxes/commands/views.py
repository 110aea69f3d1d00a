"""A sandbox's Commands tab."""

from django.http import HttpResponse, StreamingHttpResponse
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox
from sandboxes.commands.access import find_command, listed_commands
from sandboxes.commands.actions import Invocation, run_command, signal_command
from sandboxes.commands.output import download_output
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page

PAGE_ROWS = 30


@workspace_page
def show(request: PageRequest, sandbox: str, command: str | None = None) -> HttpResponse:
    """With no command chosen, the page follows the newest, wherever it was started."""
    found = find_sandbox(request.actor, sandbox)
    page = paged(request, listed_commands(found), PAGE_ROWS)
    chosen = find_command(found, command) if command and not found.is_gone else next(iter(page.rows), None)

    context = {
        "sandbox": found,
        "tab": "commands",
        "page": page,
        "chosen": chosen,
        "is_pinned": bool(command),
    }
    return render_page(request, "sandboxes/commands/commands.html", context)


@require_POST
@workspace_page
def run(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    line = request.POST.get("command", "").replace("\r\n", "\n")
    run_command(actor=request.actor, sandbox=found, invocation=Invocation(line))
    finish = go_to if request.POST.get("pinned") else stay
    return finish(request, "commands", request.actor.workspace.name, found.id)


@require_POST
@workspace_page
def kill(request: PageRequest, sandbox: str, command: str) -> HttpResponse:
    found = find_command(find_sandbox(request.actor, sandbox), command)
    signal_command(actor=request.actor, command=found)
    return stay(request, "command", request.actor.workspace.name, found.sandbox_id, found.id)


@workspace_page
def download(request: PageRequest, sandbox: str, command: str) -> StreamingHttpResponse:
    return download_output(find_command(find_sandbox(request.actor, sandbox), command))
