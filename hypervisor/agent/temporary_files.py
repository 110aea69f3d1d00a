"""Temporary files for uploads, which neither an interruption nor a crash leaves in the user's folders."""

import contextlib
import os
import stat

from .paths import Location, locate

PREFIX = ".sandglass-upload-"
# It has a link to each draft that has a name, so that the next boot can remove it after a crash.
JOURNAL = "/var/lib/sandglass/uploads"


class TemporaryFile:
    """It lies in the location's folder, so that one rename completes it."""

    def __init__(self, beside: Location) -> None:
        self._name: str | None = PREFIX + os.urandom(16).hex()
        # The disk may be full or read-only while a drive is not.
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

    def write(self, data: bytes, offset: int) -> None:
        write_at(self.descriptor, data, offset)

    def rename(self, target: Location) -> bool:
        """False if it has lost its name, or cannot be renamed to there. Its content must then be copied."""
        if self._name is None:
            return False
        try:
            os.replace(self._name, target.name, src_dir_fd=self._folder, dst_dir_fd=target.folder)
        except OSError:
            return False
        return True

    def unlink(self) -> None:
        """Its content stays until it is closed. After a crash, the file system frees that by itself."""
        if name := self._name:
            self._name = None
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=self._folder)
            with contextlib.suppress(OSError):
                os.unlink(f"{JOURNAL}/{name}")

    def close(self) -> None:
        self.unlink()
        os.close(self._folder)
        os.close(self.descriptor)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], offset + written)


def remove_leftovers() -> None:
    """At boot. The disk may have crashed, or be a snapshot's copy, in the middle of an upload."""
    with contextlib.suppress(OSError), locate(JOURNAL) as journal, journal.entered() as folder:
        for name in os.listdir(folder):
            with contextlib.suppress(OSError), locate(os.readlink(name, dir_fd=folder), follow=False) as left:
                if left.name.startswith(PREFIX) and stat.S_ISREG(left.existing().st_mode):
                    os.unlink(left.name, dir_fd=left.folder)
            os.unlink(name, dir_fd=folder)
