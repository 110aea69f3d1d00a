"""The storage pool: a folder in which files can be copied as reflinks, which share their blocks.

If the data directory's own file system has no reflinks, the pool is an XFS file system in a sparse file.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from hypervisor.system.programs import run_blocking
from hypervisor.system.records import flush

FICLONE = 0x40049409
# Backups leave out these two folders of a sandbox. The first, among its commands, has a marker file for each running
# command, so that a new daemon need not read every command's record. The second has its copies of read-only drives.
RUNNING_COMMANDS, VIEWS = "running", "views"

# This is just below the largest file that ext4 can hold.
_MAX_BYTES = 15 * 2**40
_MIN_BYTES = 2**30


class Pool:
    def __init__(self, path: Path) -> None:
        # Existing pools have these folder names, so they must not change.
        self.path = path
        self.sandboxes, self.drives, self.snapshots = path / "sandboxes", path / "drives", path / "snapshots"
        self.images = path / "images"
        # Work in progress, which is deleted after a crash.
        self.temporary = path / "drafts"
        # The warm pool's disks, which no sandbox has yet. The next daemon deletes them.
        self.blank_disks = path / "stock"
        self.file = path.with_suffix(".xfs")

    @property
    def backup_staging(self) -> Path:
        """The folder of the copies that a backup is archiving."""
        return self.temporary / "backup"

    def open(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        if not self.file.exists() and not any(self.path.iterdir()) and not _shares_blocks(self.path):
            self._format()
        if self.file.exists() and not self.path.is_mount():
            self._mount()

        self.path.chmod(0o700)
        for folder in (self.temporary, self.blank_disks):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (
            self.sandboxes,
            self.drives,
            self.snapshots,
            self.images,
            self.temporary,
            self.blank_disks,
        ):
            folder.mkdir(mode=0o700, exist_ok=True)

    def close(self, *, is_unused: bool = False) -> None:
        """Unmounts the pool. Running machines keep the file system alive, and the next daemon mounts the same one."""
        if self.file.exists() and self.path.is_mount():
            _run("umount", "--lazy", self.path)
            if is_unused:
                # Mount namespaces created since have copies of the mount. Only removing the mount point drops
                # those.
                self.path.rmdir()

    def holds_disks(self) -> bool:
        return any(any(folder.iterdir()) for folder in (self.sandboxes, self.drives, self.snapshots))

    def free_bytes(self) -> int:
        """Returns the free space. The pool's file is sparse too, so the underlying disk may fill up first."""
        return min(shutil.disk_usage(path).free for path in (self.path, self.path.parent))

    def _wanted_bytes(self) -> int:
        return max(min(shutil.disk_usage(self.path.parent).total, _MAX_BYTES), _MIN_BYTES) // 2**20 * 2**20

    def _format(self) -> None:
        temporary = self.file.with_suffix(".draft")
        with temporary.open("wb") as file:
            os.fchmod(file.fileno(), 0o600)
            file.truncate(self._wanted_bytes())
        _run("mkfs.xfs", "-q", "-K", "-m", "reflink=1", "-s", "size=4096", "-l", "size=64m", temporary)
        flush(temporary)
        temporary.rename(self.file)
        flush(self.file.parent)

    def _mount(self) -> None:
        has_grown = self._wanted_bytes() > self.file.stat().st_size + _MIN_BYTES
        if has_grown:
            os.truncate(self.file, self._wanted_bytes())

        # --nooverlap reuses a device that still has this file, so that the pool is never mounted through two
        # devices.
        device = _run("losetup", "--find", "--show", "--nooverlap", "--sector-size=4096", self.file)
        try:
            # Direct I/O avoids caching everything twice. It is optional, since the underlying disk may not
            # support it.
            subprocess.run(["losetup", "--direct-io=on", device], capture_output=True, check=False)
            _run("mount", "-t", "xfs", "-o", "discard,noatime,nosuid,nodev,noexec", device, self.path)
            if has_grown:
                _run("losetup", "--set-capacity", device)
                _run("xfs_growfs", self.path)
        finally:
            # While the device is mounted, this only marks it to be detached when its last user has gone.
            _run("losetup", "--detach", device)


def _shares_blocks(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as source, tempfile.TemporaryFile(dir=folder) as target:
        source.write(bytes(4096))
        source.flush()
        try:
            fcntl.ioctl(target, FICLONE, source.fileno())
        except OSError:
            return False
    return True


def _run(*argv: str | Path) -> str:
    return run_blocking(*argv, failure=f"The disk pool needs XFS and loop devices, and {argv[0]} failed")
