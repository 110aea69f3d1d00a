"""Writes a local file atomically: the old file stays until the new one is complete."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from sandglass.transport.connection import new_key


def write_file(path: str, chunks: Iterable[bytes], mode: int = 0o666, modified: float | None = None) -> None:
    """Writes to a path that the user gave, which may also be a device, a pipe or an open stream.

    An earlier copy from a sandbox may have planted a symbolic link at the path. So a link is followed only to a
    file in or below the link's own folder, which that copy could have written anyway. Any other link is replaced.
    """
    is_special = os.path.exists(path) and not (os.path.islink(path) or os.path.isfile(path))
    if is_special or path.startswith(("/dev/std", "/dev/fd/")):
        with open(path, "ab") as file:
            file.writelines(chunks)
        return

    if os.path.islink(path) and os.path.isfile(path):
        real = Path(path).resolve()
        path = str(real) if real.is_relative_to(Path(path).parent.resolve()) else path
    replace_atomically(path, chunks, mode, modified)


def replace_atomically(path: str, chunks: Iterable[bytes], mode: int, modified: float | None) -> None:
    """An existing file keeps its mode and owner. A new one has `mode`, less the umask."""
    old = os.stat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    temporary = os.path.join(os.path.dirname(path), f".sandglass-{new_key()}")
    first_mode = 0o600 if old else mode & 0o777
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            file.writelines(chunks)
        if old:
            _copy_owner_and_mode(temporary, old)
        if modified is not None:
            set_time(temporary, modified)
        os.replace(temporary, path)
    except OSError as error:
        if error.filename == temporary:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def set_time(path: str, modified: float) -> None:
    """Ignores failures: a sandbox can report an impossible time, and a shared folder may refuse any time."""
    with contextlib.suppress(OSError, OverflowError, ValueError):
        os.utime(path, (modified, modified))


def _copy_owner_and_mode(temporary: str, old: os.stat_result) -> None:
    if sys.platform != "win32":
        # Only root can change a file's owner, but anyone can change its group to one of their own.
        with contextlib.suppress(OSError):
            os.chown(temporary, -1, old.st_gid)
            os.chown(temporary, old.st_uid, -1)
    os.chmod(temporary, old.st_mode & 0o777)
