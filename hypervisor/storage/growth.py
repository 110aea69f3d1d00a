"""Makes a disk larger, while no machine has it open.

The work is done on a reflink, which replaces the disk only once it has passed a check. So a crash or a failure
leaves the disk as it was. A guest can craft a malicious file system, so the programs that read it run in a jail.
"""

import os
import subprocess
from pathlib import Path
from uuid import uuid4

from hypervisor.protocol.errors import HostError
from hypervisor.storage import loops
from hypervisor.storage.copies import copy_file
from hypervisor.system.jail import Jail, new_uid
from hypervisor.system.records import flush

MAX_SECONDS = 1800

# e2fsck exits with 1 if it has repaired something, as after a machine that was killed. With sparse_super2, resize2fs
# moves the last backup superblock as its final step, and leaves the bitmap wrong if that group holds files.
_SCRIPT = """
export PATH=/usr/sbin:/usr/bin EXT2FS_NO_MTAB_OK=1 RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1
exec > /dev/null 2>&1
e2fsck -f -p /vm/disk || [ $? = 1 ] || exit 1
resize2fs /vm/disk "$1" || exit 2
e2fsck -f -p /vm/disk || [ $? = 1 ] || exit 3
e2fsck -f -n /vm/disk || exit 3
"""
_FAILURES = {
    1: "its file system is damaged",
    2: "resize2fs failed",
    3: "the larger disk did not pass its check",
}


def grow_disk(path: Path, size_gib: int, scratch: Path) -> None:
    """Does nothing if the disk is that large already. `scratch` is a folder in the same pool."""
    if path.stat().st_size >= size_gib * 2**30:
        return

    loops.require_unused(path)
    copy, uid = scratch / uuid4().hex, new_uid()
    try:
        copy_file(path, copy)
        copy.chmod(0o600)
        os.truncate(copy, size_gib * 2**30)
        os.chown(copy, uid, uid)
        _resize(Jail(Path("/"), uid, readable={}, writable={"disk": copy}), size_gib)
        os.chown(copy, 0, 0)
        flush(copy)
        copy.replace(path)
        flush(path.parent)
    finally:
        copy.unlink(missing_ok=True)


def _resize(jail: Jail, size_gib: int) -> None:
    argv = jail.wrap(["/usr/bin/sh", "-c", _SCRIPT, "grow", f"{size_gib}G"])
    try:
        status = subprocess.run(argv, stdin=subprocess.DEVNULL, timeout=MAX_SECONDS, check=False).returncode
    except subprocess.TimeoutExpired:
        status = -1
    if status:
        cause = _FAILURES.get(status, "the work was cut short")
        raise HostError(
            f"The disk could not grow to {size_gib:,} GiB, because {cause}. Its files are unchanged."
        )
