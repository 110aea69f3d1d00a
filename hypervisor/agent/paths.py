"""Resolves paths. Every file operation reaches its files through this module.

The agent is root, and acts for people who may not be allowed to run commands. So it follows each name and
symlink itself, through open folders. It never enters a kernel file system, because `/proc` would reveal the
environment variables of commands.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .errors import RequestError

MAX_LINKS = 40


class KernelFileError(OSError):
    def __init__(self) -> None:
        super().__init__(
            errno.EPERM, "It is in one of the kernel's file systems, which only commands can use"
        )


class Location(NamedTuple):
    """A name below an open folder. `missing` lists the folders between the two that do not exist yet."""

    folder: int
    folder_path: str
    name: str
    # None if the path does not exist.
    status: os.stat_result | None
    missing: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.folder_path, *self.missing, self.name))

    def existing(self) -> os.stat_result:
        if self.status is None:
            raise error_for(errno.ENOENT)
        return self.status

    def open(self, flags: int = os.O_RDONLY) -> BinaryIO:
        """Opens a regular file and rejects anything else, because opening a device can have side effects."""
        if stat.S_ISREG(self.existing().st_mode):
            descriptor = open_entry(self.folder, self.name, flags)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return open(descriptor, "rb" if flags == os.O_RDONLY else "wb")
            os.close(descriptor)
        raise OSError(errno.EINVAL, "It is not an ordinary file")

    @contextlib.contextmanager
    def entered(self) -> Iterator[int]:
        self.existing()
        descriptor = open_entry(self.folder, self.name, os.O_DIRECTORY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def locate(path: str, *, follow: bool = True, start: tuple[int, str] | None = None) -> Iterator[Location]:
    """Resolves a path to a location.

    `follow` says whether to follow a symlink in the last component. A relative path needs `start`, which is
    an open folder and that folder's path.
    """
    folder, reached = (os.dup(start[0]), start[1]) if start else (os.open("/", os.O_DIRECTORY), "/")
    names, links = _names_in(path), 0
    try:
        while True:
            name = names.pop(0)
            try:
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                if ".." in names:
                    raise
                *missing, name = name, *names
                found = Location(folder, reached, name, None, tuple(missing))
                break

            if stat.S_ISLNK(status.st_mode) and (names or follow):
                if (links := links + 1) > MAX_LINKS:
                    raise error_for(errno.ELOOP)
                names = _names_in(os.readlink(name, dir_fd=folder)) + names
            elif names:
                above, folder = folder, open_entry(folder, name, os.O_DIRECTORY)
                os.close(above)
                reached = os.path.normpath(os.path.join(reached, name))
            else:
                found = Location(folder, reached, name, status)
                break
        yield found
    finally:
        os.close(folder)


def open_entry(folder: int, name: str, flags: int) -> int:
    """Opens a name without following symlinks, and then checks the descriptor, so no swap or mount can race it."""
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, 0o600, dir_fd=folder)
    try:
        # proc, sysfs, cgroups and other kernel file systems store nothing, so they report no blocks.
        if not os.fstatvfs(descriptor).f_blocks:
            raise KernelFileError
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def error_for(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextlib.contextmanager
def errors_naming(path: str, *, moved_to: str = "") -> Iterator[None]:
    """Turns an OSError into a RequestError that names the path."""
    try:
        yield
    except OSError as error:
        code = "not_found" if isinstance(error, FileNotFoundError) else "invalid"
        subject = f"{path!r} could not be moved to {moved_to!r}" if moved_to else repr(path)
        raise RequestError(f"{subject}: {error.strerror or error}.", code) from None


def _names_in(path: str) -> list[str]:
    names = [name for name in path.split("/") if name not in ("", ".")] or ["."]
    return ["/", *names] if path.startswith("/") else names
