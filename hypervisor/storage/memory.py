"""Saved memory: a machine's state, paired with copies of its disks from the same moment.

It is the folder `memory` of a paused sandbox or of a snapshot. A restore works on further copies, so one that fails
or is interrupted leaves the pair as it was.
"""

import shutil
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from pydantic import Field

from hypervisor.protocol.messages import IMAGE_PREFIX, Message, RunSpec
from hypervisor.storage.copies import copy_folder
from hypervisor.storage.disks import DISK_NAME, images_under
from hypervisor.system.records import flush, read_record, write_record

FORMAT = 1
FOLDER = "memory"
RECORD = "memory.json"
# In a drive's folder: the id of the saved memory that goes with the drive. Any other writer removes the file.
DRIVE_MARK = "paused-by"


class MachineParts(Message):
    """What a machine was booted with, and so what its memory needs in order to be restored."""

    runtime_id: str
    agent_protocol: int
    processor_features: list[str]
    # This is the backend's own.
    description: dict[str, Any]


class SavedMemory(Message):
    format: int = FORMAT
    id: UUID = Field(default_factory=uuid4)
    # This is of the run that was saved.
    spec: RunSpec
    parts: MachineParts
    # The machine's own addresses, oldest first, and those that it has looked up.
    addresses: list[str]
    resolved_names: dict[str, list[str]]
    # Set if there is no state, because the machine itself was kept.
    frozen_because: str = ""


class MemoryFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The backend's files.
        self.state = path / "state"
        # Only a snapshot has these: the commands that were running and, for a fork, the terminals.
        self.commands, self.terminals = path / "commands", path / "terminals"

    @classmethod
    def of(cls, directory: Path) -> "MemoryFolder":
        return cls(directory / FOLDER)

    def disk(self, slot: int | None = None) -> Path:
        return self.path / (DISK_NAME if slot is None else f"drive{slot}.ext4")

    def exists(self) -> bool:
        return (self.path / RECORD).exists()

    def load(self) -> SavedMemory | None:
        record = read_record(self.path / RECORD, newest_format=FORMAT)
        return SavedMemory.model_validate(record) if record else None

    def commit(self, memory: SavedMemory, *, durable: bool = True) -> None:
        """Writes the record last, so that saved memory with a record is always complete."""
        for path in self.path.rglob("*") if durable else ():
            flush(path)
        write_record(self.path / RECORD, memory.model_dump(mode="json"), durable=durable)
        if durable:
            flush(self.path.parent)

    def used_bytes(self) -> int:
        """The copies of the disks are left out, since they share their blocks with the originals."""
        return sum(path.stat().st_blocks * 512 for path in self.state.glob("*"))

    def copy_to(self, target: "MemoryFolder") -> SavedMemory | None:
        """Returns None, and leaves no copy, if there is no saved memory or it is discarded meanwhile."""
        if not (memory := self.load()):
            return None
        try:
            copy_folder(self.path, target.path)
        except OSError:
            if self.load() == memory:
                raise
        if self.load() == memory:
            return memory
        target.remove()
        return None

    def discard(self, scratch: Path) -> Path | None:
        """Takes the folder away at once, and returns where in `scratch` it waits to be deleted."""
        if not self.path.exists():
            return None
        try:
            gone = self.path.rename(scratch / uuid4().hex)
        except OSError:
            # In a full pool, even a rename can fail.
            self.remove()
            return None
        finally:
            flush(self.path.parent)
        return gone

    def remove(self) -> None:
        (self.path / RECORD).unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)


def has_mark(drive: Path, memory_id: UUID) -> bool:
    """Whether no other machine has had the drive for writing since that memory was saved."""
    return (mark := drive / DRIVE_MARK).exists() and mark.read_text() == str(memory_id)


def runtimes_under(pool: Path) -> set[str]:
    """Returns the runtimes that the pool's saved memory needs, and those whose default image a disk is based on."""
    records = filter(None, map(read_record, pool.glob(f"*/*/{FOLDER}/{RECORD}")))
    of_disks = {image_id for image_id in images_under(pool) if not image_id.startswith(IMAGE_PREFIX)}
    return of_disks | {record["parts"]["runtime_id"] for record in records}
