"""Puts files and folders in place, as `cp` would.

An existing file keeps its mode, its owner and its hard links. A new file belongs to the user named in the
request, or else to the owner of its folder.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from .accounts import Account
from .paths import Location, error_for, locate, open_entry
from .temporary_files import TemporaryFile

CHUNK_BYTES = 1024 * 1024


def owner_in(folder: int, user: Account | None) -> tuple[int, int]:
    parent = os.fstat(folder)
    if user is None:
        return parent.st_uid, parent.st_gid
    return user.uid, parent.st_gid if parent.st_mode & stat.S_ISGID else user.gid


def make_folder(parent: int, name: str, user: Account | None, mode: int = 0o755) -> None:
    # Another upload may have created the folder in the meantime.
    with contextlib.suppress(FileExistsError):
        os.mkdir(name, 0o700, dir_fd=parent)
        folder = open_entry(parent, name, os.O_DIRECTORY)
        try:
            os.fchown(folder, *owner_in(parent, user))
            os.fchmod(folder, mode | (os.fstat(parent).st_mode & stat.S_ISGID))
        finally:
            os.close(folder)


@contextlib.contextmanager
def with_parents(target: Location, user: Account | None) -> Iterator[Location]:
    """Creates the target's missing parent folders, and yields its new location."""
    if not target.missing:
        yield target
        return

    make_folder(target.folder, target.missing[0], user)
    rest = os.path.join(*target.missing, target.name)
    with (
        locate(rest, start=(target.folder, target.folder_path)) as nearer,
        with_parents(nearer, user) as made,
    ):
        yield made


def install(
    temporary: TemporaryFile, target: Location, user: Account | None, *, mode: int, default_mode: int
) -> None:
    """Replaces the target with the temporary file's content. A `mode` other than 0 overrides the target's mode."""
    if old := target.status:
        if stat.S_ISDIR(old.st_mode):
            raise error_for(errno.EISDIR)
        # Opening the target rejects a device, a pipe or a kernel file.
        target.open().close()
        if old.st_nlink > 1:
            _overwrite(temporary, target, mode)
            return

    owner = (old.st_uid, old.st_gid) if old else owner_in(target.folder, user)
    mode = mode or (stat.S_IMODE(old.st_mode) if old else default_mode)
    if _rename(temporary, target, owner, mode):
        return

    with contextlib.closing(TemporaryFile(target)) as second:
        _drain(temporary, second)
        # A file that is a mount point cannot be replaced by a rename.
        if not _rename(second, target, owner, mode):
            _overwrite(second, target, mode)


def _rename(temporary: TemporaryFile, target: Location, owner: tuple[int, int], mode: int) -> bool:
    os.fchown(temporary.descriptor, *owner)
    os.fchmod(temporary.descriptor, mode)
    os.fsync(temporary.descriptor)
    return temporary.rename(target)


def _drain(temporary: TemporaryFile, into: TemporaryFile) -> None:
    """Moves the content from the end backwards, truncating as it goes, so that the move needs no extra space."""
    for offset in reversed(range(0, temporary.size, CHUNK_BYTES)):
        into.write(os.pread(temporary.descriptor, CHUNK_BYTES, offset), offset)
        os.ftruncate(temporary.descriptor, offset)


def _overwrite(temporary: TemporaryFile, target: Location, mode: int) -> None:
    """Overwrites the target in place, so that all its hard links get the new content."""
    with target.open(os.O_WRONLY) as file:
        # Reserve the space first, so that a full disk fails before the old content is touched.
        if temporary.size:
            os.posix_fallocate(file.fileno(), 0, temporary.size)
        for offset in range(0, temporary.size, CHUNK_BYTES):
            file.write(os.pread(temporary.descriptor, CHUNK_BYTES, offset))
        file.truncate()
        if mode:
            os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
