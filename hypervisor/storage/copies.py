"""Copies a disk as it is at one moment. The copy is a reflink, so the disk's size hardly affects the time."""

import fcntl
import shutil
from pathlib import Path
from uuid import uuid4

from hypervisor.storage.pool import FICLONE
from hypervisor.system.programs import run_blocking

_WHILE_FROZEN = """
fsfreeze --freeze "$3"
cp --reflink=always -- "$1" "$2"; status=$?
fsfreeze --unfreeze "$3"
exit $status
"""


def copy_file(source: Path, target: Path, *, freezing: Path | None = None) -> None:
    """If the host has the source mounted, pass the mount point as `freezing`, to freeze it during the copy."""
    if freezing is None:
        with source.open("rb") as original, target.open("wb") as copy:
            fcntl.ioctl(copy, FICLONE, original.fileno())
        return

    # A separate process does the work, so that a daemon which dies halfway leaves nothing frozen.
    argv: list[str | Path] = ["sh", "-c", _WHILE_FROZEN, "copy", source, target, freezing]
    run_blocking(*argv, failure="The host could not copy the disk", start_new_session=True)


def copy_folder(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=_copy_with_mode)


def replace_with_copy(source: Path, target: Path, scratch: Path) -> None:
    """`scratch` is a folder in the same pool."""
    copy_file(source, copy := scratch / uuid4().hex)
    copy.replace(target)


def _copy_with_mode(source: str, target: str) -> None:
    copy_file(Path(source), Path(target))
    shutil.copymode(source, target)
