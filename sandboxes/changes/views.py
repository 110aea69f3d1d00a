"""A sandbox's Changes tab."""

import io
import os
from typing import Any
from urllib.parse import quote

from django.http import HttpResponse, StreamingHttpResponse

from common.errors import ApiError
from common.names import printable
from sandboxes.access import ending_with_access, find_sandbox
from sandboxes.changes import reading
from sandboxes.changes.forms import RepositoryForm
from sandboxes.models import State
from workspaces.web.downloads import attachment
from workspaces.web.forms import query_values
from workspaces.web.pages import PageRequest, is_refresh, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    wanted = query_values(request, RepositoryForm)["repository"]
    context: dict[str, Any] = {"sandbox": found, "tab": "changes"}
    if found.state == State.RUNNING and not is_refresh(request):
        try:
            if paths := reading.repositories(request.actor, found):
                chosen = wanted if wanted in paths else paths[0]
                context |= {"repositories": [_link(path) for path in paths], "repository": _link(chosen)}
                context["changes"] = reading.changes_in(request.actor, found, chosen)
        except ApiError as error:
            context["error"] = error
    return render_page(request, "sandboxes/changes/changes.html", context)


@workspace_page
def patch(request: PageRequest, sandbox: str) -> StreamingHttpResponse:
    found = find_sandbox(request.actor, sandbox)
    repository = query_values(request, RepositoryForm)["repository"] or "/workspace"
    content = io.BytesIO(reading.patch_of(request.actor, found, repository))
    return ending_with_access(
        attachment(iter(lambda: content.read(2**20), b""), name=f"{found}.patch"), found
    )


def _link(path: str) -> dict[str, str]:
    return {"label": printable(path, "\ufffd"), "query": f"?repository={quote(os.fsencode(path))}"}
