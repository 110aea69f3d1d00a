"""A disk: one sparse ext4 file and its record, in a folder of their own.

A sandbox's disk holds the writable layer over its image, and the default image's /workspace. A snapshot is a copy
of such a disk. A drive holds a single folder.
"""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hypervisor.agent.layout import ORDINARY_USER
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import IMAGE_PREFIX
from hypervisor.system.programs import run_blocking
from hypervisor.system.records import flush, read_record, write_record

# A disk on a user's own image has version 2, because older releases cannot boot it.
FORMAT = 2
DISK_NAME = "disk.ext4"

# The folders that a new disk has, with their owners.
_SANDBOX_FOLDERS = {"upper": 0, "work": 0, "workspace": ORDINARY_USER}
_DRIVE_FOLDERS = {"data": ORDINARY_USER}


@dataclass(frozen=True)
class Disk:
    path: Path
    # A user's image, or the runtime whose default image this is. It is empty for a drive.
    image_id: str


@dataclass(frozen=True)
class Drive:
    # An open loop device.
    device: IO[bytes]
    size_bytes: int
    path: str
    read_only: bool


def open_disk(directory: Path, *, backend: str) -> Disk | None:
    record = read_record(directory / "disk.json", newest_format=FORMAT)
    if record is None:
        return None

    # A guest kernel can craft a malicious file system, so a disk that a microVM wrote is never mounted by a host.
    if record["backend"] != backend:
        raise HostError(f"The disk belongs to the {record['backend']} backend, and this host runs {backend}.")
    return Disk(directory / DISK_NAME, record["image"])


def create_disk(directory: Path, *, size_gib: int, backend: str, image_id: str = "") -> Disk:
    """Creates and formats a sandbox's disk, or a drive if there is no `image_id`."""
    directory.mkdir(exist_ok=True)
    path = directory / DISK_NAME
    with path.open("wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.truncate(size_gib * 2**30)

    _format(path, _SANDBOX_FOLDERS if image_id else _DRIVE_FOLDERS)
    return commit_disk(directory, backend=backend, image_id=image_id)


def commit_disk(directory: Path, *, backend: str, image_id: str) -> Disk:
    """Flushes the disk and then writes its record, so that a disk with a record is always complete."""
    flush(directory / DISK_NAME)
    version = FORMAT if image_id.startswith(IMAGE_PREFIX) else 1
    write_record(directory / "disk.json", {"format": version, "backend": backend, "image": image_id})
    flush(directory.parent)
    return Disk(directory / DISK_NAME, image_id)


def used_bytes(directory: Path) -> int | None:
    try:
        return (directory / DISK_NAME).stat().st_blocks * 512
    except FileNotFoundError:
        return None


def _format(path: Path, folders: dict[str, int]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as skeleton:
        for name, owner in folders.items():
            Path(skeleton, name).mkdir()
            Path(skeleton, name).chmod(0o755)
            os.chown(Path(skeleton, name), owner, owner)

        # Holes read as zeros, so neither mke2fs nor the guest needs to write zeros. Fewer backup superblocks,
        # no room for resizing and a small journal mean fewer scattered writes, and less space to pay for.
        argv = ["mke2fs", "-q", "-t", "ext4", "-b", "4096", "-m", "0", "-O", "sparse_super2,^resize_inode"]
        argv += ["-E", "assume_storage_prezeroed=1,nodiscard,packed_meta_blocks=1", "-J", "size=32"]
        run_blocking(*argv, "-d", skeleton, path, failure="The host could not format the disk")


def images_under(pool: Path) -> set[str]:
    """Returns the ids of the images that the pool's disks and snapshots are based on."""
    records = map(read_record, pool.glob("*/*/disk.json"))
    return {record["image"] for record in records if record and record["image"]}
