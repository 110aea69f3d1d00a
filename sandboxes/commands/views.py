"""A sandbox's Commands tab."""

from django.http import HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox
from sandboxes.commands.access import find_command
from sandboxes.commands.actions import run_command, signal_command
from sandboxes.commands.forms import RunCommandForm, ViewerForm
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.output import download_output
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page

PAGE_ROWS = 30


@workspace_page
def show(request: PageRequest, sandbox: str, command: str | None = None) -> HttpResponse:
    """With no command chosen, the tab opens on the newest. It moves on to newer ones only with `follow`."""
    found = find_sandbox(request.actor, sandbox)
    query = query_values(request, ViewerForm)
    page = paged(request, found.commands.all(), PAGE_ROWS)
    is_following = query["follow"] and not command

    chosen: Command | None
    if command and not found.is_gone:
        chosen = find_command(found, command)
    else:
        shown = None if is_following else found.commands.filter(id=query["shown"]).first()
        chosen = shown or next(iter(page.rows), None)

    context = {
        "sandbox": found,
        "tab": "commands",
        "form": RunCommandForm(sandbox=found),
        "page": page,
        "cursor": query["cursor"],
        "chosen": chosen,
        "is_following": is_following,
    }
    return render_page(request, "sandboxes/commands/commands.html", context)


@require_POST
@workspace_page
def run(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    actor.require(Ability.USE_SANDBOXES)
    line = submitted(request, RunCommandForm, sandbox=found).cleaned_data["command"]
    command = run_command(actor=actor, sandbox=found, invocation=Invocation(line))

    address = reverse("command", args=[actor.workspace.name, found.id, command.id])
    response = stay(request, address)
    if request.htmx:
        # The page moves to the new command without a reload, so the cursor stays in the form.
        response["HX-Replace-Url"] = address
        response["HX-Trigger-After-Settle"] = response["HX-Trigger"]
        del response["HX-Trigger"]
    return response


@require_POST
@workspace_page
def kill(request: PageRequest, sandbox: str, command: str) -> HttpResponse:
    found = find_command(find_sandbox(request.actor, sandbox), command)
    signal_command(actor=request.actor, command=found)
    return stay(request, "command", request.actor.workspace.name, found.sandbox_id, found.id)


@workspace_page
def download(request: PageRequest, sandbox: str, command: str) -> StreamingHttpResponse:
    return download_output(find_command(find_sandbox(request.actor, sandbox), command))
