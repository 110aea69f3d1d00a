"""A sandbox's Files tab."""

import posixpath
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from sandboxes.files import actions, downloads, uploads
from sandboxes.files.addresses import Target, absolute_path, describe_entry, quote_path, read_address
from sandboxes.files.checks import printable_path
from sandboxes.files.forms import (
    ChunkForm,
    EditFileForm,
    FilterFilesForm,
    PathForm,
    RenameFileForm,
    UploadNamesForm,
)
from sandboxes.files.previews import preview
from sandboxes.files.uploads import Installing
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, is_refresh, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    target, query = read_address(request, sandbox, FilterFilesForm, Ability.SEE_SANDBOXES)
    path = target["path"]
    name = printable_path(posixpath.basename(path))
    context: dict[str, Any] = {
        "sandbox": target["sandbox"],
        "tab": "files",
        "breadcrumbs": _breadcrumbs(path),
        "path": quote_path(path),
        "name": name,
        "rename_form": RenameFileForm(initial={"name": name}),
    }
    if not is_refresh(request):
        try:
            context |= _contents(target, search=query["q"], after=query["after"])
        except ApiError as error:
            # A link that leads nowhere cannot be opened, but can still be renamed or deleted.
            link = actions.find_link(**target) if error.code in ("not_found", "invalid") else None
            context |= {"error": error, "link_target": link and printable_path(link)}
    return render_page(request, "sandboxes/files/files.html", context)


@workspace_page
def download(request: PageRequest, sandbox: str) -> HttpResponseBase:
    target, _ = read_address(request, sandbox, PathForm, Ability.SEE_SANDBOXES)
    return downloads.download(**target, headers=request.headers)


@require_POST
@workspace_page
def save(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    form = submitted(request, EditFileForm)
    uploads.write_file(
        **target, data=form.content(), installing=Installing(replaces=form.cleaned_data["digest"])
    )
    messages.success(request, "Saved.")
    return _go_to_path(request, sandbox, target["path"])


@require_POST
@workspace_page
def rename(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    name = submitted(request, RenameFileForm).cleaned_data["name"]
    folder, old_name = posixpath.split(target["path"])
    # The form shows a stand-in for each byte that is not UTF-8, which an untouched form must not write back.
    if name == printable_path(old_name).strip():
        return _go_to_path(request, sandbox, target["path"])

    new_path = absolute_path(request.actor, target["sandbox"], folder, name)
    actions.move(**target, target=new_path)
    return _go_to_path(request, sandbox, new_path)


@require_POST
@workspace_page
def delete(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    actions.remove(**target)
    return _go_to_path(request, sandbox, posixpath.dirname(target["path"]))


@require_POST
@workspace_page
def check_upload(request: PageRequest, sandbox: str) -> HttpResponse:
    """Tells uploads.js which of these names the folder has already, so that it can ask before replacing them."""
    folder, _ = read_address(request, sandbox)
    names = submitted(request, UploadNamesForm).cleaned_data["names"]
    paths = {name: posixpath.join(folder["path"], name) for name in names}
    existing = [
        name
        for name in paths
        if actions.exists(actor=request.actor, sandbox=folder["sandbox"], path=paths[name])
    ]
    return JsonResponse({"existing": existing})


@require_POST
@workspace_page
def upload(request: PageRequest, sandbox: str) -> HttpResponse:
    """uploads.js sends a file's chunks in order. The chunk that reaches the file's size completes the upload."""
    target, chunk = read_address(request, sandbox, ChunkForm)
    uploads.write_chunk(**target, upload=chunk["upload"], offset=chunk["offset"], data=request.body)
    if chunk["offset"] + len(request.body) >= chunk["size"]:
        uploads.finish_upload(**target, upload=chunk["upload"], size=chunk["size"], installing=Installing())
    return HttpResponse(status=204)


@require_POST
@workspace_page
def make_folder(request: PageRequest, sandbox: str) -> HttpResponse:
    target, _ = read_address(request, sandbox)
    actions.make_folder(**target)
    return HttpResponse(status=204)


def _contents(target: Target, *, search: str, after: str) -> dict[str, Any]:
    found = actions.describe(**target, after=after, search=search)
    if found.kind == "file":
        return {"found": found} | preview(**target, size=found.size)

    form = FilterFilesForm(initial={"q": search})
    entries = "entry" if found.count == 1 else "entries"
    form.fields["q"].widget.attrs["placeholder"] = "Filter" if search else f"Filter {found.count:,} {entries}"
    rows = [describe_entry(target["path"], entry) for entry in found.entries]
    return {
        "found": found,
        "filter_form": form,
        "search": search,
        "rows": sorted(rows, key=lambda row: row["kind"] != "folder"),
        "last": quote_path(found.entries[-1].name) if found.has_more and rows else "",
    }


def _breadcrumbs(path: str) -> list[tuple[str, str]]:
    """The label and the quoted path of each folder from the root down."""
    breadcrumbs, reached = [("/", "/")], ""
    for name in filter(None, path.split("/")):
        reached += f"/{name}"
        breadcrumbs.append((printable_path(name), quote_path(reached)))
    return breadcrumbs


def _go_to_path(request: PageRequest, sandbox: str, path: str) -> HttpResponse:
    tab = reverse("files", args=[request.actor.workspace.name, sandbox])
    return go_to(request, f"{tab}?path={quote_path(path)}")
