"""Writes a file on this machine so that the old one stays until the new one is whole."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from sandglass.transport.connection import new_key


def write_named(path: str, pieces: Iterable[bytes], mode: int = 0o666, modified: float | None = None) -> None:
    """For a path that the user gave, which may be a device, a pipe or an open stream to write into.

    An earlier copy from a sandbox may have left a link there. So one is followed only to a file in or below its
    own folder, which that copy could have written anyway. Any other link is replaced.
    """
    is_special = os.path.exists(path) and not (os.path.islink(path) or os.path.isfile(path))
    if is_special or path.startswith(("/dev/std", "/dev/fd/")):
        with open(path, "ab") as file:
            file.writelines(pieces)
        return

    if os.path.islink(path) and os.path.isfile(path):
        real = Path(path).resolve()
        path = str(real) if real.is_relative_to(Path(path).parent.resolve()) else path
    replace_whole(path, pieces, mode, modified)


def replace_whole(path: str, pieces: Iterable[bytes], mode: int, modified: float | None) -> None:
    """An existing file keeps its mode and owner. A new one has `mode`, less the umask."""
    old = os.stat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    draft = os.path.join(os.path.dirname(path), f".sandglass-{new_key()}")
    first_mode = 0o600 if old else mode & 0o777
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            file.writelines(pieces)
        if old:
            _take_over(draft, old)
        if modified is not None:
            set_time(draft, modified)
        os.replace(draft, path)
    except OSError as error:
        if error.filename == draft:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def set_time(path: str, modified: float) -> None:
    """A sandbox can claim any time, and a shared folder may refuse one. Neither is worth failing for."""
    with contextlib.suppress(OSError, OverflowError, ValueError):
        os.utime(path, (modified, modified))


def _take_over(draft: str, old: os.stat_result) -> None:
    if sys.platform != "win32":
        # Only root can give a file away, but anyone can give it one of their groups.
        with contextlib.suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    os.chmod(draft, old.st_mode & 0o777)
