"""Describes a path, and lists a folder a page at a time."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any

from .errors import RequestError
from .paths import KernelFileError, locate, open_entry

MAX_DEPTH = 250
# A page ends early at this many characters of names, so that it fits in a frame even if each one is escaped.
PAGE_CHARACTERS = 50_000

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}

Entry = dict[str, Any]


def describe(request: dict[str, Any]) -> Entry:
    """Describes a path. For a folder, adds up to `limit` entries that follow `after` and whose name has `search`."""
    path = request["path"]
    with locate(path, follow=request["follow"]) as found:
        answer = _entry(found.folder, found.name, found.existing()) | {"name": os.path.basename(path)}
        if answer["kind"] == "file":
            # Opening the file rejects a kernel file that has been bind-mounted at this path.
            found.open().close()
        elif answer["kind"] == "folder":
            with found.entered() as folder:
                answer |= _page(folder, request) if request["limit"] else {}
    return answer | {"path": path}


def exists(request: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), locate(request["path"]) as found:
        return {"exists": found.status is not None}
    return {"exists": False}


def _page(folder: int, request: dict[str, Any]) -> dict[str, Any]:
    names, search = os.listdir(folder), request["search"].lower()
    page: dict[str, Any] = {"entries": [], "count": sum(search in name.lower() for name in names)}
    characters = 0
    for entry in _walk(folder, names, "", request["after"].split("/"), request["depth"], search):
        if len(page["entries"]) == request["limit"] or characters > PAGE_CHARACTERS:
            return page | {"has_more": True}
        page["entries"].append(entry)
        characters += len(entry["name"]) + len(entry["target"] or "")
    return page | {"has_more": False}


def _walk(
    folder: int, names: list[str], prefix: str, after: list[str], depth: int, search: str
) -> Iterator[Entry]:
    """Yields each folder just before its contents, in order of name. Links to folders are not followed."""
    if names and prefix.count("/") >= MAX_DEPTH:
        raise RequestError(f"A folder that is more than {MAX_DEPTH} levels deep cannot be listed whole.")

    first = after[0] if after else ""
    for name in sorted(name for name in names if name >= first and (depth > 1 or search in name.lower())):
        # An entry may have been deleted or replaced since its folder was listed.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, KernelFileError):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if name != first and search in name.lower():
                yield _entry(folder, name, status) | {"name": prefix + name}
            if depth > 1 and stat.S_ISDIR(status.st_mode):
                child = open_entry(folder, name, os.O_DIRECTORY)
                try:
                    rest = after[1:] if name == first else []
                    yield from _walk(child, os.listdir(child), f"{prefix}{name}/", rest, depth - 1, search)
                finally:
                    os.close(child)


def _entry(folder: int, name: str, status: os.stat_result) -> Entry:
    return {
        "kind": _KINDS.get(stat.S_IFMT(status.st_mode), "other"),
        **facts_of(status),
        "target": os.readlink(name, dir_fd=folder) if stat.S_ISLNK(status.st_mode) else None,
    }


def facts_of(status: os.stat_result) -> Entry:
    return {
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "modified": min(max(int(status.st_mtime), 0), 2**33),
        "uid": status.st_uid,
        "gid": status.st_gid,
    }
