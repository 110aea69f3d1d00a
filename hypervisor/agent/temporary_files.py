"""Temporary files for uploads. Neither an interruption nor a crash leaves one behind in the user's folders."""

import contextlib
import os
import stat

from .layout import STATE
from .paths import Location, locate

PREFIX = ".sandglass-upload-"
# This folder has a symlink to each named temporary file, so that the next boot can remove the file after a crash.
JOURNAL = f"{STATE}/uploads"


class TemporaryFile:
    """A file that is being written in its target's folder, so that one rename can put it in place."""

    def __init__(self, beside: Location) -> None:
        self._name: str | None = PREFIX + os.urandom(16).hex()
        # The journal is optional: the sandbox's disk may be full or read-only while the target's drive is not.
        with contextlib.suppress(OSError):
            os.makedirs(JOURNAL, exist_ok=True)
            os.symlink(os.path.join(beside.folder_path, self._name), f"{JOURNAL}/{self._name}")

        self._folder = os.dup(beside.folder)
        try:
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            self.descriptor = os.open(self._name, flags, 0o600, dir_fd=self._folder)
        except OSError:
            self.unlink()
            os.close(self._folder)
            raise

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def write(self, data: bytes | memoryview, offset: int) -> None:
        write_at(self.descriptor, data, offset)

    def rename(self, target: Location) -> bool:
        """Returns False if the file has been unlinked or cannot be renamed. The caller must then copy the content."""
        if self._name is None:
            return False
        try:
            os.replace(self._name, target.name, src_dir_fd=self._folder, dst_dir_fd=target.folder)
        except OSError:
            return False
        return True

    def unlink(self) -> None:
        """Removes the file's name. The content stays until `close`, and the file system frees it after a crash."""
        if name := self._name:
            self._name = None
            # A name that cannot be removed now stays in the journal, for the next boot.
            with contextlib.suppress(OSError):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=self._folder)
                os.unlink(f"{JOURNAL}/{name}")

    def close(self) -> None:
        self.unlink()
        os.close(self._folder)
        os.close(self.descriptor)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], offset + written)


def remove_leftovers() -> None:
    """Removes temporary files at boot. The disk may have crashed, or been snapshotted, during an upload."""
    with contextlib.suppress(OSError), locate(JOURNAL) as journal, journal.entered() as folder:
        for name in os.listdir(folder):
            with contextlib.suppress(OSError), locate(os.readlink(name, dir_fd=folder), follow=False) as left:
                if left.name.startswith(PREFIX) and stat.S_ISREG(left.existing().st_mode):
                    os.unlink(left.name, dir_fd=left.folder)
            os.unlink(name, dir_fd=folder)
