"""Loop devices. Every drive is used through one, so that the host's kernel counts its traffic outside the guest."""

import errno
import fcntl
import os
import struct
import time
from pathlib import Path

from hypervisor.protocol.errors import HostError

# How long to wait for a machine that has just ended to release the drive.
RELEASE_SECONDS = 5

_GET_FREE, _CONFIGURE, _AUTOCLEAR = 0x4C82, 0x4C0A, 4


def attach(path: Path) -> int:
    """Attaches the file to a loop device, and returns the open device.

    The device locks the file until the last process or mount that uses the device has gone. So a drive has
    one writer, whatever the portal believes.
    """
    with path.open("r+b") as file, open("/dev/loop-control", "rb") as control:
        _lock(file.fileno())
        while True:
            device = os.open(f"/dev/loop{fcntl.ioctl(control, _GET_FREE)}", os.O_RDWR)
            try:
                fcntl.ioctl(device, _CONFIGURE, struct.pack("II52xI240x", file.fileno(), 0, _AUTOCLEAR))
                return device
            except OSError as error:
                os.close(device)
                # Another start took this device first.
                if error.errno != errno.EBUSY:
                    raise


def require_unused(path: Path) -> None:
    with path.open("rb") as file:
        _lock(file.fileno())


def _lock(file: int) -> None:
    deadline = time.monotonic() + RELEASE_SECONDS
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise HostError("Another machine still has the drive open.", code="drive_in_use") from None
            time.sleep(0.01)
