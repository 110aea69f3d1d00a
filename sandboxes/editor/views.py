"""A sandbox's Editor tab, and the requests that its script makes."""

import hashlib
import posixpath

from django.http import HttpResponse, JsonResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.files import actions, uploads
from sandboxes.files.addresses import describe_entry, quote_path, read_address
from sandboxes.files.checks import printable_path
from sandboxes.files.forms import EditFileForm, PathForm
from sandboxes.files.previews import preview
from sandboxes.terminals.views import panel
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found, path = find_sandbox(request.actor, sandbox), query_values(request, PathForm)["path"]
    context = {
        "tab": "editor",
        "path": path and quote_path(posixpath.join(found.disk.workdir, path)),
        "root": quote_path(found.disk.workdir),
        **panel(request, found),
    }
    return render_page(request, "sandboxes/editor/editor.html", context)


@workspace_page
def folder(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    found = actions.describe(**target, limit=actions.MAX_ENTRIES)
    entries = [describe_entry(target["path"], entry) for entry in found.entries if entry.name != ".git"]
    return JsonResponse(
        {"entries": sorted(entries, key=lambda each: each["kind"] != "folder"), "has_more": found.has_more}
    )


@workspace_page
def file(request: PageRequest, sandbox: str) -> HttpResponse:
    """A link to a folder is known to be one only here."""
    target, _ = read_address(request, sandbox)
    found = actions.describe(**target, limit=0)
    answer = {"name": printable_path(posixpath.basename(target["path"])), "kind": found.kind}
    if found.kind != "file":
        return JsonResponse(answer | {"why_not": "This is not an ordinary file."})
    shown = preview(**target, size=found.size)
    return JsonResponse(answer | (shown.pop("editor").initial if "editor" in shown else {}) | shown)


@require_POST
@workspace_page
def save(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    form = submitted(request, EditFileForm)
    content = form.content()
    uploads.write_file(
        **target, data=content, installing=uploads.Installing(replaces=form.cleaned_data["digest"])
    )
    return JsonResponse({"digest": hashlib.sha256(content).hexdigest()})


@require_POST
@workspace_page
def create(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    if actions.exists(**target):
        raise ApiError("conflict", f"{printable_path(target['path'])} exists already.")
    uploads.write_file(**target, data=b"", installing=uploads.Installing())
    return JsonResponse({"path": quote_path(target["path"])})
