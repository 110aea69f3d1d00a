"""Lists and changes files. Each function answers one request, on a thread."""

import contextlib
import hashlib
import heapq
import os
import shutil
import stat
import time
from collections import OrderedDict
from typing import Any

from .errors import Refused

ABANDONED_AFTER_SECONDS = 600
MAX_UPLOADS = 256
REMEMBERED_CHANGES = 1000

Request = dict[str, Any]

# The draft of each upload, beside its target so that one rename completes it, and when it was last written to.
_drafts: dict[str, tuple[str, float]] = {}

# The keys of the latest changes, so that one whose answer was lost can be asked for again.
# An upload's key is kept under the upload's id, and any other under itself.
_done: OrderedDict[str, str] = OrderedDict()


def perform(request: Request) -> dict[str, Any]:
    key: str = request.get("key", "")
    change = request.get("upload") or key
    if key and _done.get(change) == key:
        return {}

    answer = OPERATIONS[request["operation"]](request)
    if key:
        _done[change] = key
        if len(_done) > REMEMBERED_CHANGES:
            _done.popitem(last=False)
    return answer


def absolute(path: str) -> str:
    return os.path.normpath(os.path.join("/workspace", path))


def describe(request: Request) -> dict[str, Any]:
    """A folder comes with up to `limit` entries whose names sort after `after` and contain `search`."""
    path = absolute(request["path"])
    answer: dict[str, Any] = _entry(path, follow=True) | {"path": path}
    if answer["kind"] == "folder" and request["limit"]:
        names = [name for name in os.listdir(path) if request["search"].lower() in name.lower()]
        page = heapq.nsmallest(request["limit"] + 1, (name for name in names if name > request["after"]))
        answer |= {"entries": [], "count": len(names), "has_more": len(page) > request["limit"]}
        for name in page[: request["limit"]]:
            with contextlib.suppress(FileNotFoundError):
                answer["entries"].append(_entry(os.path.join(path, name), follow=False))
    return answer


def write_piece(request: Request) -> dict[str, Any]:
    upload = request["upload"]
    if upload not in _drafts:
        if request["offset"] or len(_drafts) >= MAX_UPLOADS:
            raise Refused("The upload was interrupted, or too many are under way. Begin it again.")
        # An id may be used again once its upload has ended.
        _done.pop(upload, None)
        folder = os.path.dirname(os.path.realpath(absolute(request["path"])))
        os.makedirs(folder, exist_ok=True)
        draft = f"{folder}/.sandglass-upload-{upload}"
    else:
        draft = _drafts[upload][0]

    _drafts[upload] = (draft, time.monotonic())
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            if request["offset"] > os.fstat(file.fileno()).st_size:
                raise Refused("A piece of the upload is missing. Begin it again.")
            file.seek(request["offset"])
            file.write(request["data"])
    except (OSError, Refused):
        _discard(upload)
        raise
    return {}


def finish_upload(request: Request) -> dict[str, Any]:
    """With `replaces`, only if the file still has that SHA-256."""
    upload, path = request["upload"], os.path.realpath(absolute(request["path"]))
    try:
        if upload not in _drafts or os.stat(draft := _drafts[upload][0]).st_size != request["size"]:
            raise Refused("The upload is not whole. Begin it again.")
        if request["replaces"] and _digest(path) != request["replaces"]:
            raise Refused(
                f"{path!r} has changed since it was read, so it was not overwritten.", code="conflict"
            )

        exists = os.path.exists(path)
        model = os.stat(path if exists else os.path.dirname(path))
        os.chown(draft, model.st_uid, model.st_gid)
        os.chmod(draft, request["mode"] or (stat.S_IMODE(model.st_mode) if exists else 0o644))
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        _discard(upload)
    return {}


def move(request: Request) -> dict[str, Any]:
    if os.path.lexists(target := absolute(request["target"])):
        raise Refused(f"{target!r} exists already.", code="conflict")
    shutil.move(absolute(request["path"]), target)
    return {}


def remove(request: Request) -> dict[str, Any]:
    path = absolute(request["path"])
    if path.strip("/") in ("", "workspace"):
        raise Refused(f"{path!r} itself cannot be deleted.")
    (shutil.rmtree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    return {}


def discard_drafts(older_than_seconds: float = ABANDONED_AFTER_SECONDS) -> None:
    for upload, (_, written_at) in list(_drafts.items()):
        if time.monotonic() - written_at >= older_than_seconds:
            _discard(upload)


def _discard(upload: str) -> None:
    with contextlib.suppress(KeyError, OSError):
        os.unlink(_drafts.pop(upload)[0])


def _digest(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _entry(path: str, *, follow: bool) -> dict[str, Any]:
    status = os.stat(path, follow_symlinks=follow)
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(
        stat.S_IFMT(status.st_mode), "other"
    )
    return {
        "name": os.path.basename(path),
        "kind": kind,
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "modified": min(max(int(status.st_mtime), 0), 2**33),
        "target": os.readlink(path)[:200] if kind == "link" else None,
    }


OPERATIONS = {work.__name__: work for work in (describe, write_piece, finish_upload, move, remove)}
