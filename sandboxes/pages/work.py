"""A sandbox's Terminal, Changes, Activity and Access tabs."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.views.decorators.http import require_POST

from sandboxes import changes
from sandboxes.access import activity_of, find_command, find_sandbox, own_terminals
from sandboxes.actions.commands import signal_command
from sandboxes.actions.sharing import ask_to_start, set_access
from sandboxes.models import State
from sandboxes.output import download_output
from workspaces.pages.frame import PageRequest, is_refresh, render_page, stay, workspace_page
from workspaces.paging import page_of
from workspaces.refusals import Refusal
from workspaces.roles import Role


@workspace_page
def terminal(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    ids = " ".join(str(command.id) for command in own_terminals(request.actor, found))
    return render_page(
        request, "sandboxes/terminal.html", {"sandbox": found, "tab": "terminal", "terminals": ids}
    )


@require_POST
@workspace_page
def close_terminal(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    signal_command(
        actor=request.actor,
        command=find_command(found, request.POST.get("id", ""), request.actor),
        name="HUP",
    )
    return HttpResponse(status=204)


@workspace_page
def show_changes(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    context: dict[str, Any] = {"sandbox": found, "tab": "changes"}
    if found.state == State.RUNNING and not is_refresh(request):
        try:
            context["repositories"] = known = changes.repositories(request.actor, found)
            if known:
                context["repository"] = chosen = (
                    asked if (asked := request.GET.get("repository")) in known else known[0]
                )
                context["changes"] = changes.changes_in(request.actor, found, str(chosen))
        except Refusal as refusal:
            context["refusal"] = refusal
    return render_page(request, "sandboxes/changes.html", context)


@workspace_page
def patch(request: PageRequest, sandbox: str) -> StreamingHttpResponse:
    found = find_sandbox(request.actor, sandbox)
    command = changes.patch_of(request.actor, found, request.GET.get("repository", "/workspace"))
    return download_output(command, "stdout", name=f"{found}.patch")


@workspace_page
def activity(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    page = page_of(activity_of(found), request.GET.get("cursor"), 50)
    return render_page(
        request, "sandboxes/activity.html", {"sandbox": found, "tab": "activity", "page": page}
    )


@workspace_page
def access(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    if request.method == "POST":
        set_access(
            actor=actor,
            sandbox=found,
            only=request.POST.getlist("only"),
            start_on_connect="start_on_connect" in request.POST,
        )
        messages.success(request, "Saved.")
        return stay(request, "access", actor.workspace.name, found.id)

    members = (
        actor.workspace.memberships.filter(role=Role.MEMBER).select_related("user").order_by("user__email")
    )
    context = {"sandbox": found, "tab": "access", "members": members, "only": list(found.only.all())}
    return render_page(request, "sandboxes/access.html", context)


@require_POST
@workspace_page
def ask(request: PageRequest, sandbox: str) -> HttpResponse:
    found = ask_to_start(actor=request.actor, sandbox=find_sandbox(request.actor, sandbox))
    return stay(request, "sandbox", request.actor.workspace.name, found.id)
