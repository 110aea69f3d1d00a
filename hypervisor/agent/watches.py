"""A stream of the changes in a folder, as lines of JSON."""

import asyncio
import contextlib
import errno
import json
import os
import stat
import struct
from collections.abc import Iterator
from typing import Any

from . import syscalls
from .defaults import absolute
from .errors import RequestError
from .frames import Kind
from .paths import KernelFileError, errors_naming, locate
from .stream import Request, Source, Stream
from .temporary_files import PREFIX

MAX_WATCHES = 32
MAX_FOLDERS = 20_000

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
_DELETE_SELF, _MOVE_SELF, _OVERFLOW, _IGNORED, _IS_FOLDER = 0x400, 0x800, 0x4000, 0x8000, 0x4000_0000
_EXCLUDE_UNLINKED = 0x0400_0000
_TYPES = {
    _CREATE: "created",
    _MOVED_TO: "created",
    _MODIFY: "modified",
    _ATTRIB: "modified",
    _DELETE: "removed",
    _MOVED_FROM: "removed",
}
_WANTED = sum(_TYPES) | _DELETE_SELF | _MOVE_SELF | _EXCLUDE_UNLINKED
_EVENT = struct.Struct("iIII")

Change = dict[str, Any]


class Watch(Source):
    _count = 0

    def __init__(self, stream: Stream, request: Request) -> None:
        self._stream = stream
        self._is_recursive: bool = request["recursive"]
        # The path of each watched folder, by the kernel's number for its watch.
        self._folders: dict[int, str] = {}
        self._has_ended = False
        self._changed = asyncio.Event()
        stream.output.on_change = self._changed.set
        stream.run(self._run(request))

    def hang_up(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def _run(self, request: Request) -> dict[str, Any]:
        if Watch._count >= MAX_WATCHES:
            raise RequestError(f"A sandbox has at most {MAX_WATCHES} watches at once.", "rate_limited")

        with self._opened():
            await asyncio.to_thread(self._watch_root, request["path"], request["user"])
            self._stream.begin(path=self._root)
            while await self._wait_for_events():
                changes = await asyncio.to_thread(self._read_changes)
                self._stream.output.add(Kind.STDOUT, "".join(f"{json.dumps(c)}\n" for c in changes).encode())
        return {}

    @contextlib.contextmanager
    def _opened(self) -> Iterator[None]:
        self._inotify = syscalls.open_inotify()
        Watch._count += 1
        try:
            yield
        finally:
            Watch._count -= 1
            os.close(self._inotify)

    async def _wait_for_events(self) -> bool:
        """While the reader is behind, events wait in the kernel, which reports an overflow if there are too many."""
        while not self._stream.output.has_room and not self._has_ended:
            self._changed.clear()
            await self._changed.wait()

        if not self._has_ended:
            loop = asyncio.get_running_loop()
            self._changed.clear()
            loop.add_reader(self._inotify, self._changed.set)
            await self._changed.wait()
            loop.remove_reader(self._inotify)
        return not self._has_ended

    def _watch_root(self, wanted: str, user: str) -> None:
        self._root = absolute(wanted, user)
        with errors_naming(self._root):
            for _ in self._watch_tree(self._root):
                pass

    def _watch_tree(self, top: str) -> Iterator[Change]:
        """Watches a folder and, if the watch is recursive, those below it. Yields what is in them already."""
        waiting = [top]
        while waiting:
            try:
                entries = self._watch_folder(path := waiting.pop())
            except (FileNotFoundError, NotADirectoryError, KernelFileError):
                if path == self._root:
                    raise
                continue
            for name, is_folder in entries:
                yield _change("created", child := os.path.join(path, name), is_folder)
                waiting += [child] if is_folder else []

    def _watch_folder(self, path: str) -> list[tuple[str, bool]]:
        if len(self._folders) >= MAX_FOLDERS:
            raise RequestError(f"A watch covers at most {MAX_FOLDERS:,} folders.", "too_large")

        with locate(path, follow=path == self._root) as found:
            if not stat.S_ISDIR(found.existing().st_mode):
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
            with found.entered() as folder:
                self._folders[syscalls.add_watch(self._inotify, f"/proc/self/fd/{folder}", _WANTED)] = path
                entries = os.scandir(folder) if self._is_recursive else ()
                return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]

    def _read_changes(self) -> list[Change]:
        try:
            events = os.read(self._inotify, 64 * 1024)
        except BlockingIOError:
            return []

        changes: list[Change] = []
        with errors_naming(self._root):
            for number, mask, name in _parse(events):
                for change in self._changes_for(number, mask, name):
                    changes += [] if [change] == changes[-1:] else [change]
        return changes

    def _changes_for(self, number: int, mask: int, name: str) -> Iterator[Change]:
        if mask & _OVERFLOW:
            # The lost events may include new folders, which need watches.
            for _ in self._watch_tree(self._root):
                pass
            yield _change("overflow", self._root, True)
        elif (folder := self._folders.get(number)) is None:
            return
        elif mask & (_IGNORED | _DELETE_SELF | _MOVE_SELF) and folder == self._root:
            self._has_ended = True
            del self._folders[number]
            yield _change("removed", folder, True)
        elif mask & _IGNORED:
            del self._folders[number]
        elif name and not name.startswith(PREFIX) and (kind := _TYPES.get(mask & sum(_TYPES))):
            yield _change(kind, path := os.path.join(folder, name), bool(mask & _IS_FOLDER))
            if mask & _IS_FOLDER and self._is_recursive and kind == "created":
                yield from self._watch_tree(path)
            elif mask & _IS_FOLDER and mask & _MOVED_FROM:
                self._unwatch_tree(path)

    def _unwatch_tree(self, top: str) -> None:
        for number, path in list(self._folders.items()):
            if f"{path}/".startswith(f"{top}/"):
                del self._folders[number]
                with contextlib.suppress(OSError):
                    syscalls.remove_watch(self._inotify, number)


def _parse(events: bytes) -> Iterator[tuple[int, int, str]]:
    position = 0
    while position < len(events):
        number, mask, _, length = _EVENT.unpack_from(events, position)
        position += _EVENT.size + length
        yield number, mask, os.fsdecode(events[position - length : position].rstrip(b"\0"))


def _change(kind: str, path: str, is_folder: bool) -> Change:
    return {"type": kind, "path": path, "is_folder": is_folder}
