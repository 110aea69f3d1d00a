"""A sandbox's disk: one sparse ext4 file, holding /workspace and the writable layer over the image."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypervisor.errors import HostError
from hypervisor.records import flush, read_record, write_record

FORMAT = 1
DISK_NAME = "disk.ext4"
ORDINARY_USER = 1000


@dataclass(frozen=True)
class Disk:
    path: Path
    image_id: str

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size


def open_disk(directory: Path, *, backend: str) -> Disk | None:
    record = read_record(directory / "disk.json")
    if record is None:
        return None

    if record["format"] > FORMAT:
        raise HostError("The disk was made by a newer Sandglass. Upgrade this host.")
    # A guest kernel can craft a file system, so one that had block access is never mounted elsewhere.
    if record["backend"] != backend:
        raise HostError(f"The disk belongs to the {record['backend']} backend, and this host runs {backend}.")
    return Disk(directory / DISK_NAME, record["image"])


def create_disk(directory: Path, *, size_gib: int, backend: str, image_id: str) -> Disk:
    directory.mkdir(exist_ok=True)
    path = directory / DISK_NAME
    with path.open("wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.truncate(size_gib * 2**30)

    _format(path)
    write_record(directory / "disk.json", {"format": FORMAT, "backend": backend, "image": image_id})
    flush(directory.parent)
    return Disk(path, image_id)


def _format(path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as skeleton:
        for name in ("upper", "work", "workspace"):
            Path(skeleton, name).mkdir()
            Path(skeleton, name).chmod(0o755)
        os.chown(Path(skeleton, "workspace"), ORDINARY_USER, ORDINARY_USER)

        # Holes read as zeros, so neither mke2fs nor the guest need write any. Fewer backup
        # superblocks and no room for resizing make for fewer scattered writes.
        argv = ["mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0", "-O", "sparse_super2,^resize_inode"]
        argv += ["-E", "assume_storage_prezeroed=1,nodiscard,packed_meta_blocks=1", "-d", skeleton, str(path)]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)

    if result.returncode:
        raise HostError(f"The host could not format the disk: {result.stderr.strip()}")
