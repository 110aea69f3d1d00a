"""Applies an image's layers to the root folder. The caller has made the image's folder this process's root."""

import contextlib
import os
import shutil
import stat
import tarfile

from hypervisor.protocol.archives import Archive, ArchiveError

MAX_DEPTH = 200
# A sandbox has this many user ids. Files that have a higher one, as from some npm packages, go to `nobody`.
_IDS, _NOBODY = 65536, 65534
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_ATTRIBUTE = "SCHILY.xattr."
_MOUNT_POINTS = {"/dev": 0o755, "/proc": 0o755, "/run": 0o755, "/sys": 0o755, "/tmp": 0o1777}


class LayerApplier:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        # What this layer has made. A whiteout hides only what earlier layers made.
        self._made: set[str] = set()
        self._folder_times: dict[str, float] = {}
        self._real_folders: dict[str, str] = {}

    def apply(self) -> None:
        for member in self._archive:
            try:
                self._apply(member)
            except (OSError, ValueError, OverflowError) as error:
                cause = getattr(error, "strerror", None) or error
                raise ArchiveError(f"has {member.name[:200]!r}, which cannot be written: {cause}") from None
        for path, seconds in self._folder_times.items():
            with contextlib.suppress(OSError, ValueError, OverflowError):
                os.utime(path, (seconds, seconds), follow_symlinks=False)

    def _apply(self, member: tarfile.TarInfo) -> None:
        parent, name = os.path.split(_inside(member.name))
        if not name or f"/{_WHITEOUT}" in parent:
            return
        if name.startswith(_WHITEOUT):
            self._hide(os.path.realpath(parent), name)
            return

        path = os.path.join(self._real_folder(parent), name)
        self._made.add(path)
        if member.islnk():
            self._link(member, path)
        elif self._create(member, path):
            _set_metadata(member, path)

    def _real_folder(self, path: str) -> str:
        """Follows symbolic links, as in `lib -> usr/lib`, and makes the folders that the layer leaves out."""
        if path == "/":
            return path
        if path not in self._real_folders:
            if path.count("/") > MAX_DEPTH:
                raise ArchiveError(f"has folders nested more than {MAX_DEPTH} deep")
            parent, name = os.path.split(path)
            real = os.path.join(self._real_folder(parent), name)
            if os.path.islink(real):
                if not os.path.isdir(real):
                    raise ArchiveError(
                        f"writes through the link {path[:200]!r}, which leads outside the image"
                    )
                real = os.path.realpath(real)
            elif not os.path.isdir(real):
                os.mkdir(real, 0o755)
            if real.count("/") > MAX_DEPTH:
                raise ArchiveError(f"has folders nested more than {MAX_DEPTH} deep")
            self._made.add(real)
            self._real_folders[path] = real
        return self._real_folders[path]

    def _create(self, member: tarfile.TarInfo, path: str) -> bool:
        """Returns False for a device, which a sandbox could not open anyway."""
        if member.isdir():
            if os.path.islink(path) or not os.path.isdir(path):
                self._remove(path)
                os.mkdir(path)
            self._folder_times[path] = member.mtime
            return True

        self._remove(path)
        if member.issym():
            os.symlink(member.linkname, path)
        elif member.isfifo():
            os.mkfifo(path)
        elif member.isreg():
            with open(path, "xb") as file:
                file.writelines(self._archive.content_of(member))
        return not (member.ischr() or member.isblk()) and os.path.lexists(path)

    def _link(self, member: tarfile.TarInfo, path: str) -> None:
        if (first := _inside(member.linkname)) != path:
            self._remove(path)
            os.link(first, path, follow_symlinks=False)

    def _hide(self, folder: str, name: str) -> None:
        if name == _OPAQUE:
            self._hide_all_in(folder)
        elif (hidden := name.removeprefix(_WHITEOUT)) in ("", ".", ".."):
            raise ArchiveError(f"has {name!r}, which would delete outside its folder")
        elif (path := os.path.join(folder, hidden)) not in self._made:
            self._remove(path)

    def _hide_all_in(self, folder: str) -> None:
        for name in os.listdir(folder) if os.path.isdir(folder) and not os.path.islink(folder) else ():
            if (path := os.path.join(folder, name)) in self._made:
                self._hide_all_in(path)
            else:
                self._remove(path)

    def _remove(self, path: str) -> None:
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return
        (shutil.rmtree if stat.S_ISDIR(mode) else os.unlink)(path)
        if not stat.S_ISREG(mode):
            self._real_folders.clear()


def make_mount_points() -> None:
    for path, mode in _MOUNT_POINTS.items():
        if os.path.islink(path) or os.path.isfile(path):
            os.unlink(path)
        if not os.path.lexists(path):
            os.mkdir(path)
            os.chmod(path, mode)


def measure() -> dict[str, int]:
    """Returns the number of files, their bytes, and the 4 KiB blocks that they need."""
    files = size = blocks = 0
    linked, folders = set(), ["/"]
    while folders:
        for entry in os.scandir(folders.pop()):
            status = entry.stat(follow_symlinks=False)
            files += 1
            if stat.S_ISDIR(status.st_mode):
                folders.append(entry.path)
            elif status.st_nlink > 1 and status.st_ino in linked:
                continue
            elif status.st_nlink > 1:
                linked.add(status.st_ino)
            size += status.st_size if stat.S_ISREG(status.st_mode) else 0
            blocks += status.st_size // 4096 + 1
    return {"files": files, "size_bytes": size, "blocks": blocks}


def _inside(name: str) -> str:
    relative = os.path.normpath(name.lstrip("/") or ".")
    if relative.partition("/")[0] == "..":
        raise ArchiveError(f"has {name[:200]!r}, which is outside the image's root")
    return os.path.normpath(f"/{relative}")


def _set_metadata(member: tarfile.TarInfo, path: str) -> None:
    os.lchown(path, *(number if 0 <= number < _IDS else _NOBODY for number in (member.uid, member.gid)))
    if not member.issym():
        os.chmod(path, member.mode & 0o7777)
        for key, value in member.pax_headers.items():
            if key.startswith((f"{_ATTRIBUTE}user.", f"{_ATTRIBUTE}security.capability")):
                with contextlib.suppress(OSError):
                    os.setxattr(path, key.removeprefix(_ATTRIBUTE), value.encode(errors="surrogateescape"))
    os.utime(path, (member.mtime, member.mtime), follow_symlinks=False)
