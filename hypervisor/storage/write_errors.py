"""Finds out whether an ext4 file system that the host has mounted has lost a write, as it does when the pool is full.

gVisor drops the host's errors from `fsync`, so a guest cannot find that out by itself.
"""

import errno
import os
from pathlib import Path

from hypervisor.agent.syscalls import sync_file_system


def count_messages(mount: Path) -> int:
    """Counts ext4's messages about the file system. A failed write adds to them, and so do some harmless events."""
    device = mount.stat().st_dev
    name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").readlink().name
    return sum(int(Path("/sys/fs/ext4", name, each).read_text()) for each in ("warning_count", "msg_count"))


def has_lost_writes(mount: Path, *, flushes: bool) -> bool:
    """Without `flushes` this is quick, but finds only an aborted journal. A flush reports each error once."""
    folder = os.open(mount, os.O_RDONLY)
    try:
        if flushes:
            sync_file_system(folder)
        # There is no such attribute, but ext4 needs a working journal to look for it.
        os.removexattr(folder, "trusted.sandglass")
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EROFS):
            return True
        if error.errno != errno.ENODATA:
            raise
    finally:
        os.close(folder)
    return False
