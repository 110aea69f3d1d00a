"""Mounts drives at the paths that the user chose, and freezes a file system while the host copies it."""

import contextlib
import fcntl
import itertools
import os
import struct
import threading
import time

from .errors import RequestError
from .syscalls import MS_BIND, mount, sync_file_system

FOLDER = "/run/sandglass/drives"
# If the host never asks for that, the guest thaws the file system after this long.
FROZEN_SECONDS = 20
TRIM_SECONDS = 1

_FIFREEZE, _FITHAW, _FITRIM = 0xC0045877, 0xC0045878, 0xC0185879
_TRIMMED_AT_ONCE = 32 * 2**30


def bind_drives(paths: list[str]) -> None:
    for slot, path in enumerate(paths):
        try:
            os.makedirs(path, exist_ok=True)
            mount(f"{FOLDER}/{slot}/data", path, flags=MS_BIND)
        except OSError as error:
            raise RequestError(f"A drive cannot be mounted at {path}: {error.strerror}.") from None


def trim(file_system: int) -> None:
    """Releases the space of deleted files, which would otherwise be charged for.

    ext4 does not discard the most recently freed blocks when it is unmounted.
    """
    deadline = time.monotonic() + TRIM_SECONDS
    # The loop ends with an error once it passes the end of the file system.
    with contextlib.suppress(OSError):
        sync_file_system(file_system)
        for start in itertools.count(0, _TRIMMED_AT_ONCE):
            fcntl.ioctl(file_system, _FITRIM, struct.pack("3Q", start, _TRIMMED_AT_ONCE, 0))
            if time.monotonic() > deadline:
                return


def freeze(file_system: int) -> None:
    """Blocks writers, and flushes everything that they have written to the device, leaving an empty journal."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(file_system, _FIFREEZE, 0)


class Freeze:
    def __init__(self, file_system: int) -> None:
        self._file_system = file_system
        freeze(file_system)
        # The timer is a thread, because the event loop may itself be blocked on the frozen disk.
        self._timer = threading.Timer(FROZEN_SECONDS, self.end)
        self._timer.start()

    def end(self) -> None:
        self._timer.cancel()
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._file_system, _FITHAW, 0)
