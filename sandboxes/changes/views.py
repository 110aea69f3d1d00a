"""A sandbox's Changes tab."""

from typing import Any

from django.http import HttpResponse, StreamingHttpResponse

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.changes import reading
from sandboxes.commands.output import download_output
from sandboxes.models import State
from workspaces.web.pages import PageRequest, is_refresh, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    context: dict[str, Any] = {"sandbox": found, "tab": "changes"}
    if found.state == State.RUNNING and not is_refresh(request):
        try:
            context["repositories"] = known = reading.repositories(request.actor, found)
            if known:
                asked = request.GET.get("repository", "")
                context["repository"] = chosen = asked if asked in known else known[0]
                context["changes"] = reading.changes_in(request.actor, found, chosen)
        except ApiError as error:
            context["error"] = error
    return render_page(request, "sandboxes/changes/changes.html", context)


@workspace_page
def patch(request: PageRequest, sandbox: str) -> StreamingHttpResponse:
    found = find_sandbox(request.actor, sandbox)
    command = reading.patch_of(request.actor, found, request.GET.get("repository", "/workspace"))
    return download_output(command, "stdout", name=f"{found}.patch")
