"""Finds what a build's step has changed, and writes that as a layer."""

import contextlib
import os
import stat
import tarfile
from collections.abc import Iterator
from typing import IO

from .layout import FOLDER, LIBRARIES, STATE

# As in Docker, what the machine itself provides is never a part of a layer.
_LEFT_OUT = frozenset(
    ("/dev", "/proc", "/sys", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", FOLDER, LIBRARIES, STATE)
)
_CAPABILITIES = "security.capability"

Version = tuple[int, ...]


class Snapshot:
    """The version of every file. gVisor cannot show its guest the overlay's upper folder, so both backends scan."""

    def __init__(self) -> None:
        self._versions: dict[str, Version] | None = None

    def begin(self) -> None:
        if self._versions is None:
            self._versions = dict(_scan())

    def note(self, changed: set[str]) -> None:
        if self._versions is not None:
            self._versions |= {path: _version(os.lstat(path)) for path in _with_parents(changed)}

    def changes(self) -> tuple[set[str], set[str]]:
        before, now = self._versions or {}, dict(_scan())
        self._versions = now
        changed = {path for path, version in now.items() if before.get(path) != version}
        folders = {"/", *(path for path, version in now.items() if stat.S_ISDIR(version[0]))}
        # A deleted folder stands for everything that was in it.
        return changed, {path for path in before.keys() - now.keys() if os.path.dirname(path) in folders}


def write_layer(output: IO[bytes], changed: set[str], deleted: set[str], *, is_repeatable: bool) -> None:
    """With `is_repeatable`, folders get no time, so that the same files give the same layer."""
    first_names: dict[tuple[int, int], str] = {}
    with tarfile.open(fileobj=output, mode="w|", format=tarfile.PAX_FORMAT, bufsize=65536) as archive:
        for path in sorted(_with_parents(changed | deleted)):
            folder, name = os.path.split(path)
            if path in deleted:
                archive.addfile(tarfile.TarInfo(os.path.join(folder, f".wh.{name}")[1:]))
            elif member := _describe(path, first_names):
                member.mtime = 0 if is_repeatable and member.isdir() else member.mtime
                with open(path, "rb") if member.isreg() else contextlib.nullcontext() as content:
                    archive.addfile(member, content)
            archive.members.clear()  # type: ignore[attr-defined]


def _describe(path: str, first_names: dict[tuple[int, int], str]) -> tarfile.TarInfo | None:
    status, member = os.lstat(path), tarfile.TarInfo(path[1:])
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    if stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
    elif stat.S_ISFIFO(status.st_mode):
        member.type = tarfile.FIFOTYPE
    elif not stat.S_ISREG(status.st_mode):
        return None
    elif (
        status.st_nlink > 1
        and (first := first_names.setdefault((status.st_dev, status.st_ino), path)) != path
    ):
        member.type, member.linkname = tarfile.LNKTYPE, first[1:]
    else:
        member.size = status.st_size
        with contextlib.suppress(OSError):
            if status.st_mode & 0o111:
                member.pax_headers = {
                    f"SCHILY.xattr.{_CAPABILITIES}": os.fsdecode(os.getxattr(path, _CAPABILITIES))
                }
    return member


def _with_parents(paths: set[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        chain = []
        while path != "/" and path not in found and path not in _LEFT_OUT:
            chain.append(path)
            path = os.path.dirname(path)
        if path not in _LEFT_OUT:
            found.update(chain)
    return found


def _scan(path: str = "", parent: int | None = None) -> Iterator[tuple[str, Version]]:
    """Goes through open folders, because gVisor checks every part of a path with the host."""
    folder = os.open(os.path.basename(path) or "/", os.O_DIRECTORY, dir_fd=parent)
    try:
        for name in os.listdir(folder):
            if (child := f"{path}/{name}") not in _LEFT_OUT:
                status = os.lstat(name, dir_fd=folder)
                yield child, _version(status)
                if stat.S_ISDIR(status.st_mode):
                    yield from _scan(child, folder)
    finally:
        os.close(folder)


def _version(status: os.stat_result) -> Version:
    owned = (status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns)
    return (
        owned if stat.S_ISDIR(status.st_mode) else (*owned, status.st_ctime_ns, status.st_size, status.st_ino)
    )
