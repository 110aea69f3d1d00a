"""A sandbox's Files tab."""

import base64
import hashlib
import posixpath
import uuid
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from common.names import as_id
from sandboxes.access import find_sandbox
from sandboxes.files import actions
from workspaces.web.api import raw_query_value
from workspaces.web.pages import PageRequest, go_to, is_refresh, render_page, workspace_page

MAX_TEXT_BYTES = 1024 * 1024
MAX_IMAGE_BYTES = 8 * 1024 * 1024

_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    subject = _subject(request, sandbox)
    context: dict[str, Any] = {
        "sandbox": subject["sandbox"],
        "tab": "files",
        "crumbs": _crumbs(subject["path"]),
    }
    if not is_refresh(request):
        try:
            context |= _contents(request, subject)
        except ApiError as error:
            context["error"] = error
    return render_page(request, "sandboxes/files/files.html", context)


@workspace_page
def download(request: PageRequest, sandbox: str) -> StreamingHttpResponse:
    return actions.download(**_subject(request, sandbox))


@require_POST
@workspace_page
def change(request: PageRequest, sandbox: str) -> HttpResponse:
    subject, form = _subject(request, sandbox), request.POST
    path, folder = subject["path"], posixpath.dirname(subject["path"])
    match form.get("action"):
        case "save":
            text = form.get("text", "").replace("\r\n", "\n")
            data, upload = text.replace("\n", "\r\n" if form.get("crlf") else "\n").encode(), uuid.uuid4()
            actions.write_piece(**subject, upload=upload, offset=0, data=data)
            actions.finish_upload(
                **subject, upload=upload, size=len(data), replaces=form.get("digest", "none")
            )
            messages.success(request, "Saved.")
        case "rename":
            actions.move(**subject, target=(path := _absolute(subject, folder, form.get("name", ""))))
        case "delete":
            actions.remove(**subject)
            path = folder
        case _:
            raise ApiError("invalid", "Choose whether to save, rename or delete it.")
    return go_to(
        request, f"{reverse('files', args=[request.actor.workspace.name, sandbox])}?path={_quoted(path)}"
    )


@require_POST
@workspace_page
def upload(request: PageRequest, sandbox: str) -> HttpResponse:
    """The page's script sends each piece in order, and the size with the last."""
    subject, query = _subject(request, sandbox), request.GET
    key, offset, size = as_id(query.get("upload", "")), query.get("offset", ""), query.get("size", "")
    if key is None or not all(text.isdecimal() and len(text) < 16 for text in (offset, size)):
        raise ApiError("invalid", "A piece needs its upload, its offset and the file's size.")

    actions.write_piece(**subject, upload=key, offset=int(offset), data=request.body)
    if int(offset) + len(request.body) >= int(size):
        actions.finish_upload(**subject, upload=key, size=int(size))
    return HttpResponse(status=204)


def _subject(request: PageRequest, sandbox: str) -> dict[str, Any]:
    subject: dict[str, Any] = {"actor": request.actor, "sandbox": find_sandbox(request.actor, sandbox)}
    return subject | {"path": _absolute(subject, "/workspace", raw_query_value(request, "path"))}


def _absolute(subject: dict[str, Any], folder: str, path: str) -> str:
    first, _, rest = path.partition("/")
    if first.startswith("~"):
        # Only the sandbox knows its users' homes. It finds any other such name in /workspace, or nowhere.
        try:
            home = actions.describe(
                actor=subject["actor"], sandbox=subject["sandbox"], path=first, limit=0
            ).path
            path = path if home == f"/workspace/{first}" else f"{home}/{rest}"
        except ApiError as error:
            if error.code != "not_found" or first == "~":
                raise
    return posixpath.normpath(posixpath.join(folder, path))


def _contents(request: PageRequest, subject: dict[str, Any]) -> dict[str, Any]:
    path = subject["path"]
    found = actions.describe(
        **subject, after=raw_query_value(request, "after"), search=request.GET.get("q", "")
    )
    context = {"found": found, "path": _quoted(path), "name": actions.shown(posixpath.basename(path))}
    if found.kind == "file":
        return context | _preview(subject, found)

    rows = [
        {
            **vars(entry),
            "name": actions.shown(entry.name),
            "target": actions.shown(entry.target or ""),
            "path": _quoted(posixpath.join(path, entry.name)),
            "modified": datetime.fromtimestamp(entry.modified, UTC),
        }
        for entry in found.entries
    ]
    last = _quoted(found.entries[-1].name) if found.has_more and rows else ""
    return context | {"rows": sorted(rows, key=lambda row: row["kind"] != "folder"), "last": last}


def _preview(subject: dict[str, Any], found: actions.Description) -> dict[str, Any]:
    image = _IMAGES.get(posixpath.splitext(subject["path"])[1].lower())
    most, data = MAX_IMAGE_BYTES if image else MAX_TEXT_BYTES, b""
    for chunk in actions.read(**subject, is_viewing=True)[0] if found.size <= most else ():
        if len(data := data + chunk) > most:
            break
    if max(found.size, len(data)) > most:
        return {"why_not": f"It is over {most // 2**20} MiB, so it is not shown here."}
    if image:
        return {"image": f"data:image/{image};base64,{base64.b64encode(data).decode()}"}

    text = data.decode(errors="replace")
    if "\0" in text:
        return {"why_not": "It is not text."}
    crlf = "\r\n" in text
    # A browser would change other encodings and mixed line ends, so those are only shown.
    survives = text.replace("\r", "").replace("\n", "\r\n" if crlf else "\n").encode() == data
    return {
        "text": text,
        "is_text": True,
        "crlf": crlf,
        "is_editable": survives,
        "digest": hashlib.sha256(data).hexdigest(),
    }


def _crumbs(path: str) -> list[tuple[str, str]]:
    names = [name for name in path.split("/") if name]
    return [
        ("/", "/"),
        *((actions.shown(name), _quoted("/" + "/".join(names[: n + 1]))) for n, name in enumerate(names)),
    ]


def _quoted(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")
    except UnicodeEncodeError:
        return quote(path, errors="replace")
