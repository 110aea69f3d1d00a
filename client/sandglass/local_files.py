"""Writes a file on this machine so that the old one stays until the new one is whole."""

import contextlib
import os
from collections.abc import Iterable

from sandglass.connection import new_key


def write_named(path: str, pieces: Iterable[bytes], mode: int | None = None) -> None:
    """For a path that the user gave, which may be a device, a pipe or an open stream to write into.

    Any other link is replaced and never followed, since an earlier copy from a sandbox may have left it.
    """
    is_special = os.path.exists(path) and not (os.path.islink(path) or os.path.isfile(path))
    if is_special or path.startswith(("/dev/std", "/dev/fd/")):
        with open(path, "ab") as file:
            file.writelines(pieces)
    else:
        replace_whole(path, pieces, mode)


def replace_whole(path: str, pieces: Iterable[bytes], mode: int | None = None) -> None:
    draft = os.path.join(os.path.dirname(path), f".sandglass-{new_key()}")
    try:
        with open(draft, "xb") as file:
            file.writelines(pieces)
        if mode is not None:
            os.chmod(draft, mode & 0o777)
        os.replace(draft, path)
    except OSError as error:
        if error.filename == draft:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
