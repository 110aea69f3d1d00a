"""A build's COPY, ADD and WORKDIR."""

import errno
import fnmatch
import os
import re
import shutil
import stat
import tarfile
import tempfile
from typing import Any

from .accounts import find_account
from .errors import RequestError
from .layout import SOURCES, STATE
from .paths import MAX_LINKS

SCRATCH = f"{STATE}/build"


def scratch_folder() -> str:
    """It is on the disk, and outside every layer."""
    os.makedirs(SCRATCH, exist_ok=True)
    return tempfile.mkdtemp(dir=SCRATCH)


def resolve(root: str, path: str) -> str:
    """Follows symbolic links as if `root` were the root folder."""
    done: list[str] = []
    names, links = path.split("/"), 0
    while names:
        if (name := names.pop(0)) == "..":
            del done[-1:]
        elif name in ("", "."):
            continue
        elif os.path.islink(here := os.path.join(root, *done, name)):
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            target = os.readlink(here)
            done, names = [] if target.startswith("/") else done, target.split("/") + names
        else:
            done.append(name)
    return os.path.join(root, *done)


def make_workdir(step: dict[str, Any]) -> set[str]:
    copier = Copier(owner=_owner_of(step["user"], same_group=False))
    copier.make_folders(step["path"])
    return copier.changed


def copy_files(step: dict[str, Any]) -> set[str]:
    copier = Copier(owner=_owner_of(step["chown"], same_group=True), mode=step["chmod"])
    found = [(name, _write_text(text)) for name, text in step["texts"]]
    found += [_download(url, step["checksum"]) for url in step["urls"]]
    local = [
        match for pattern in step["patterns"] for match in _matches(f"{SOURCES}/{step['source']}", pattern)
    ]

    target = step["target"]
    is_folder = target.endswith("/") or len(found + local) > 1
    for name, path in local:
        if step["unpacks"] and os.path.isfile(path) and (unpacked := _unpack(path)):
            path = unpacked
        found.append((name, path))
    for name, path in found:
        if os.path.isdir(path):
            copier.copy_into(path, copier.make_folders(target))
        else:
            folder, name = (target, name) if is_folder or os.path.isdir(target) else os.path.split(target)
            copier.copy(path, os.path.join(copier.make_folders(folder), name))
    shutil.rmtree(SCRATCH + "/copy", ignore_errors=True)
    return copier.changed


class Copier:
    def __init__(self, *, owner: tuple[int, int] | None = None, mode: int | None = None) -> None:
        self._owner, self._mode = owner, mode
        self._first_copies: dict[tuple[int, int], str] = {}
        self.changed: set[str] = set()

    def make_folders(self, path: str) -> str:
        """Returns the folder's real path."""
        if not os.path.isdir(path := os.path.realpath(path)):
            self.make_folders(os.path.dirname(path))
            os.mkdir(path, 0o755)
            os.chown(path, *self._owner or (0, 0))
            self.changed.add(path)
        return path

    def copy_into(self, source: str, folder: str) -> None:
        for name in sorted(os.listdir(source)):
            self.copy(os.path.join(source, name), os.path.join(folder, name))

    def copy(self, source: str, target: str) -> None:
        status = os.lstat(source)
        if stat.S_ISDIR(status.st_mode):
            if os.path.lexists(target) and not os.path.isdir(target):
                os.unlink(target)
            self.copy_into(source, target := self.make_folders(target))
        elif not self._copy_content(source, target, status):
            return

        self.changed.add(target)
        os.lchown(target, *self._owner or (status.st_uid, status.st_gid))
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(target, stat.S_IMODE(status.st_mode) if self._mode is None else self._mode)
        os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns), follow_symlinks=False)

    def _copy_content(self, source: str, target: str, status: os.stat_result) -> bool:
        if not (stat.S_ISLNK(status.st_mode) or stat.S_ISREG(status.st_mode)):
            return False
        if os.path.lexists(target):
            os.unlink(target)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
            return True

        first = (
            self._first_copies.setdefault((status.st_dev, status.st_ino), target)
            if status.st_nlink > 1
            else target
        )
        if first == target:
            shutil.copyfile(source, target)
        else:
            os.link(first, target)
        return True


def _owner_of(text: str, *, same_group: bool) -> tuple[int, int] | None:
    """With `same_group`, a number without a group stands for the group too, as in `--chown=1000`."""
    if not text:
        return None
    account = find_account(f"{text}:{text}" if same_group and text.isdecimal() else text)
    return account.uid, account.gid


def _matches(root: str, pattern: str) -> list[tuple[str, str]]:
    """Returns each match's name, and the file or folder that it leads to."""
    paths, has_wildcard = [""], False
    for part in os.path.normpath(f"/{pattern}").split("/"):
        if re.search(r"[*?\[]", part):
            has_wildcard = True
            folders = [(path, real) for path in paths if os.path.isdir(real := resolve(root, path))]
            part = part.replace("[^", "[!")
            paths = [
                f"{path}/{name}" for path, real in folders for name in fnmatch.filter(os.listdir(real), part)
            ]
        else:
            paths = [f"{path}/{part}" for path in paths]

    found = [
        (os.path.basename(path), real)
        for path in sorted(paths)
        if os.path.exists(real := resolve(root, path))
    ]
    if not found and not has_wildcard:
        raise RequestError(f"There is no {pattern!r} to copy. Check the path, and any .dockerignore.")
    return found


def _new_file() -> str:
    os.makedirs(folder := SCRATCH + "/copy", exist_ok=True)
    return os.path.join(tempfile.mkdtemp(dir=folder), "new")


def _write_text(text: str) -> str:
    with open(path := _new_file(), "w") as file:
        file.write(text)
    return path


def _unpack(path: str) -> str | None:
    """Returns the folder that holds the archive's files, or None if the file is no tar archive."""
    if not tarfile.is_tarfile(path):
        return None
    with tarfile.open(path) as archive:
        if not archive.next():
            return None
        os.mkdir(folder := _new_file())
        try:
            # Whoever writes a Dockerfile can run anything in this sandbox anyway.
            archive.extractall(folder, numeric_owner=True, filter=_without_devices)
        except (tarfile.TarError, EOFError) as error:
            raise RequestError(f"{os.path.basename(path)} is a damaged archive: {error}.") from None
    return folder


def _without_devices(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo | None:
    return None if member.isdev() else member.replace(name=os.path.normpath(f"/{member.name}").lstrip("/"))


def _download(url: str, checksum: str) -> tuple[str, str]:
    # Loading an HTTP client takes longer than most steps do.
    from .build_download import download

    return download(url, checksum, path := _new_file()), path
