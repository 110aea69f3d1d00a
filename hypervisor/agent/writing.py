"""Puts files and folders in place, as `cp` would.

What exists keeps its mode, its owner and its links. What is new belongs to the user who was named, or else
to the owner of the folder that it is in.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from .paths import Account, Location, error_for, locate, open_entry
from .temporary_files import TemporaryFile

CHUNK_BYTES = 1024 * 1024


def owner_in(folder: int, user: Account | None) -> tuple[int, int]:
    parent = os.fstat(folder)
    if user is None:
        return parent.st_uid, parent.st_gid
    return user.uid, parent.st_gid if parent.st_mode & stat.S_ISGID else user.gid


def make_folder(parent: int, name: str, user: Account | None, mode: int = 0o755) -> None:
    # Another upload may have made it meanwhile.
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
    """The same location, once its missing folders have been made."""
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
    """Uses the draft up. `mode`, unless it is 0, overrules that of an existing file."""
    if old := target.status:
        if stat.S_ISDIR(old.st_mode):
            raise error_for(errno.EISDIR)
        # This refuses a device, a pipe and a kernel file.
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
        # A file that is a mount point cannot be replaced.
        if not _rename(second, target, owner, mode):
            _overwrite(second, target, mode)


def _rename(temporary: TemporaryFile, target: Location, owner: tuple[int, int], mode: int) -> bool:
    os.fchown(temporary.descriptor, *owner)
    os.fchmod(temporary.descriptor, mode)
    os.fsync(temporary.descriptor)
    return temporary.rename(target)


def _drain(temporary: TemporaryFile, into: TemporaryFile) -> None:
    """From the end, so that the two never take more space than one."""
    for offset in reversed(range(0, temporary.size, CHUNK_BYTES)):
        into.write(os.pread(temporary.descriptor, CHUNK_BYTES, offset), offset)
        os.ftruncate(temporary.descriptor, offset)


def _overwrite(temporary: TemporaryFile, target: Location, mode: int) -> None:
    """In place, so that each of the file's names gets the new content."""
    with target.open(os.O_WRONLY) as file:
        # A full disk must show before the old content is touched.
        if temporary.size:
            os.posix_fallocate(file.fileno(), 0, temporary.size)
        for offset in range(0, temporary.size, CHUNK_BYTES):
            file.write(os.pread(temporary.descriptor, CHUNK_BYTES, offset))
        file.truncate()
        if mode:
            os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
