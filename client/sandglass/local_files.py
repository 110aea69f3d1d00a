"""Writes a file on this machine so that the old one stays until the new one is whole."""

import contextlib
import os
from collections.abc import Iterable


def write_named(path: str, pieces: Iterable[bytes], mode: int | None = None) -> None:
    """For a path that the user gave, which may be a link to follow, or a device or a pipe to write into."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.writelines(pieces)
    else:
        replace_whole(os.path.realpath(path) if os.path.islink(path) else path, pieces, mode)


def replace_whole(path: str, pieces: Iterable[bytes], mode: int | None = None) -> None:
    draft = os.path.join(os.path.dirname(path), f".sandglass-{os.urandom(8).hex()}")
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
