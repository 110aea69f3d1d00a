"""Finds what a build's step has changed, and writes that as a layer."""

import contextlib
import errno
import os
import stat
import tarfile
from typing import IO

from .layout import FOLDER, IMAGE, LIBRARIES, STATE, UPPER

# As in Docker, what the machine itself provides is never a part of a layer.
_LEFT_OUT = frozenset(
    ("/dev", "/proc", "/sys", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf", FOLDER, LIBRARIES, STATE)
)
_CAPABILITIES = "security.capability"

Version = tuple[int, ...]
# The names in a folder. A file that is still the image's has no version.
Listing = dict[str, Version | None]


class Snapshot:
    """The folders that differ from the image's, so that a step's cost does not grow with the image.

    The overlay's upper folder only tells where to look, because gVisor hides its whiteouts and opaque marks.
    """

    def __init__(self) -> None:
        self._folders: dict[str, Listing] = {}
        self._is_current = False

    def begin(self) -> None:
        if not self._is_current:
            self.changes()

    def outdate(self) -> None:
        self._is_current = False

    def changes(self) -> tuple[set[str], set[str]]:
        """Returns what has changed and what was deleted. A deleted folder stands for everything that was in it."""
        earlier, self._folders, self._is_current = self._folders, {}, True
        changed, deleted, waiting = set(), set(), [""]
        while waiting:
            folder = waiting.pop()
            before = earlier[folder] if folder in earlier else dict.fromkeys(_names_in(IMAGE + folder))
            self._folders[folder] = now = _list(folder, before)
            deleted |= {f"{folder}/{name}" for name in before.keys() - now.keys()} - _LEFT_OUT
            for name, version in now.items():
                if version and version != before.get(name):
                    changed.add(f"{folder}/{name}")
                if version and stat.S_ISDIR(version[0]):
                    waiting.append(f"{folder}/{name}")
        return changed, deleted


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


def _list(path: str, before: Listing) -> Listing:
    """Goes through the open folder, because gVisor checks every part of a path with the host."""
    written = _names_in(UPPER + path)

    def version_of(name: str) -> Version | None:
        # /run is in memory, and so is a named pipe under gVisor.
        is_untouched = name not in written and before.get(name, ()) is None
        if is_untouched and not f"{path}/{name}/".startswith("/run/"):
            return None
        return _version(os.lstat(name, dir_fd=folder))

    folder = os.open(path or "/", os.O_DIRECTORY)
    try:
        return {name: version_of(name) for name in os.listdir(folder) if f"{path}/{name}" not in _LEFT_OUT}
    finally:
        os.close(folder)


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return set()


def _version(status: os.stat_result) -> Version:
    owned = (status.st_mode, status.st_uid, status.st_gid, status.st_mtime_ns)
    return (
        owned if stat.S_ISDIR(status.st_mode) else (*owned, status.st_ctime_ns, status.st_size, status.st_ino)
    )
