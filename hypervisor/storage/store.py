"""Creates, grows, copies and deletes disks, drives and snapshots in the pool. Each operation can be repeated."""

import asyncio
import contextlib
import shutil
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from hypervisor.images.store import ImageStore
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import MountSpec, RunSpec
from hypervisor.runtime.store import Runtime
from hypervisor.storage import loops
from hypervisor.storage.copies import copy_file, replace_with_copy
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import DISK_NAME, Disk, Drive, commit_disk, create_disk, open_disk
from hypervisor.storage.growth import grow_disk
from hypervisor.storage.memory import DRIVE_MARK, FOLDER, MemoryFolder, has_mark
from hypervisor.storage.pool import RUNNING_COMMANDS, VIEWS
from hypervisor.system.records import flush

T = TypeVar("T")

# Copies a disk file, pausing the machine that is writing to it, if any.
Copy = Callable[[Path, Path], Awaitable[None]]
# Fills the folder from a running or a paused sandbox.
SaveMemory = Callable[[MemoryFolder], Awaitable[None]]


class Origin(NamedTuple):
    """What a new disk is made from. With neither an image nor a snapshot, that is the default image."""

    disk_gib: int
    image_id: str = ""
    snapshot_id: UUID | None = None

    @classmethod
    def of(cls, spec: RunSpec) -> "Origin":
        return cls(spec.disk_gib, spec.image_id, spec.snapshot_id)


class Store:
    def __init__(self, directory: HostDirectory, *, backend: str, reserve_gib: float, copy: Copy) -> None:
        self.pool = directory.pool
        self._directory = directory
        self._backend = backend
        self._reserve_bytes = reserve_gib * 2**30
        self._promised_bytes = 0
        self._copy = copy
        self.images = ImageStore(
            self.pool.images,
            self.pool.temporary,
            makes_block_files=backend == "qemu",
            room_bytes=lambda: self.pool.free_bytes() - self._reserve_bytes,
        )
        self._locks: weakref.WeakValueDictionary[Path, asyncio.Lock] = weakref.WeakValueDictionary()
        # A delayed request to save a snapshot can arrive after the request that deletes the snapshot.
        self._lately_deleted: deque[Path] = deque(maxlen=10_000)

    def is_low(self, share_of_reserve: float = 1) -> bool:
        """Whether free space is below this share of the reserve. Disks are sparse, so they can overcommit the host."""
        return self.pool.free_bytes() < self._reserve_bytes * share_of_reserve

    async def disk_for(self, spec: RunSpec) -> Disk:
        return await self.prepare_disk(
            self.pool.sandboxes / str(spec.sandbox_id), Origin.of(spec), may_create=spec.may_create_disk
        )

    async def prepare_disk(self, directory: Path, origin: Origin, *, may_create: bool) -> Disk:
        def find_or_create() -> Disk:
            if disk := self._existing(directory, "sandbox's disk", may_create=may_create):
                return disk
            if origin.snapshot_id is None:
                image_id = origin.image_id or self._directory.current_runtime().id
                return create_disk(
                    directory, size_gib=origin.disk_gib, backend=self._backend, image_id=image_id
                )

            snapshot = self._existing(
                self.snapshot_directory(origin.snapshot_id), "snapshot", may_create=False
            )
            assert snapshot
            directory.mkdir(exist_ok=True)
            copy_file(snapshot.path, directory / DISK_NAME)
            return commit_disk(directory, backend=self._backend, image_id=snapshot.image_id)

        def prepare() -> Disk:
            grow_disk((disk := find_or_create()).path, origin.disk_gib, self.pool.temporary)
            return disk

        return await self._with_lock(directory, asyncio.to_thread(prepare))

    def snapshot_directory(self, snapshot_id: UUID) -> Path:
        """The snapshot that forks start from is temporary."""
        for_forks = self.pool.temporary / str(snapshot_id)
        return for_forks if for_forks.exists() else self.pool.snapshots / str(snapshot_id)

    @contextlib.contextmanager
    def reserving(self, size_bytes: int) -> Iterator[bool]:
        """Yields whether there is room above the reserve. If so, no other caller is promised it meanwhile."""
        has_room = self.pool.free_bytes() - self._promised_bytes - size_bytes > self._reserve_bytes
        self._promised_bytes += size_bytes * has_room
        try:
            yield has_room
        finally:
            self._promised_bytes -= size_bytes * has_room

    async def rewind(self, directory: Path, saved: Path) -> None:
        """Makes a disk what it was when memory was saved with it."""
        await self._with_lock(directory, asyncio.to_thread(self._replace_disk, directory, saved))

    def _replace_disk(self, directory: Path, saved: Path) -> None:
        loops.require_unused(directory / DISK_NAME)
        replace_with_copy(saved, directory / DISK_NAME, self.pool.temporary)

    def discard_memory(self, directory: Path) -> None:
        """Does not wait for the space to be freed."""
        if gone := MemoryFolder.of(directory).discard(self.pool.temporary):
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, gone, True)

    def runtime(self) -> Runtime:
        """Every machine boots with the current runtime, so that old disks get its fixes too."""
        return self._directory.current_runtime()

    async def attach_drive(self, mount: MountSpec, view: Path) -> Drive:
        """Opens a drive for a boot. A read-only mount gets a copy, at `view`."""
        directory = self.pool.drives / str(mount.drive_id)

        def find_or_create() -> Disk:
            found = self._existing(directory, f"drive at {mount.path}", may_create=mount.may_create)
            return found or create_disk(directory, size_gib=mount.size_gib, backend=self._backend)

        def open_for_writing(path: Path) -> Drive:
            grow_disk(path, mount.size_gib, self.pool.temporary)
            drive = _as_drive(mount, path)
            if (mark := directory / DRIVE_MARK).exists():
                mark.unlink()
                flush(directory)
            return drive

        async def attach() -> Drive:
            path = (await asyncio.to_thread(find_or_create)).path
            if not mount.read_only:
                return await asyncio.to_thread(open_for_writing, path)

            view.parent.mkdir(exist_ok=True)
            view.unlink(missing_ok=True)
            await self._copy(path, view)
            return await asyncio.to_thread(_as_drive, mount, view)

        return await self._with_lock(directory, attach())

    async def attach_saved_drive(self, mount: MountSpec, view: Path, saved: Path, memory_id: UUID) -> Drive:
        """Opens a drive as it was when that memory was saved with it."""
        directory = self.pool.drives / str(mount.drive_id)

        def rewind_and_open() -> Drive:
            if not has_mark(directory, memory_id):
                raise HostError(f"Another sandbox has just written to the drive at {mount.path}.")
            self._replace_disk(directory, saved)
            return _as_drive(mount, directory / DISK_NAME)

        if mount.read_only:
            view.parent.mkdir(exist_ok=True)
            await asyncio.to_thread(replace_with_copy, saved, view, self.pool.temporary)
            return await asyncio.to_thread(_as_drive, mount, view)

        return await self._with_lock(directory, asyncio.to_thread(rewind_and_open))

    async def save_snapshot(self, directory: Path, sandbox_id: UUID, save_memory: SaveMemory | None) -> None:
        """Copies the sandbox's disk to a snapshot. With `save_memory`, that is the disk which goes with the memory."""

        async def save() -> None:
            if directory in self._lately_deleted:
                raise HostError("The snapshot was given up before it was saved. Try again.")
            if self._existing(directory, "snapshot", may_create=True):
                return
            disk = self._existing(self.pool.sandboxes / str(sandbox_id), "sandbox's disk", may_create=False)
            assert disk
            directory.mkdir(exist_ok=True)
            if save_memory:
                (memory := MemoryFolder.of(directory)).remove()
                await save_memory(memory)
                await asyncio.to_thread(copy_file, memory.disk(), directory / DISK_NAME)
            else:
                await self._copy(disk.path, directory / DISK_NAME)
            await asyncio.to_thread(commit_disk, directory, backend=self._backend, image_id=disk.image_id)

        await self._with_lock(directory, save())

    async def stage_backup(self, *, afresh: bool) -> None:
        """Copies every disk for a backup. Each copy is a consistent reflink, so sandboxes keep running."""
        if afresh:
            await self.delete(self.pool.backup_staging)
            self.pool.backup_staging.mkdir()
        elif not self.pool.backup_staging.exists():
            raise HostError("The host daemon restarted during the backup. Begin it again.")

        for kind in (self.pool.sandboxes, self.pool.drives, self.pool.snapshots):
            for directory in list(kind.iterdir()):
                await self._with_lock(directory, self._stage_one(directory))

    async def _stage_one(self, directory: Path) -> None:
        target = self.pool.backup_staging / directory.relative_to(self.pool.path)
        if target.exists() or not (directory / "disk.json").exists():
            return

        target.mkdir(parents=True)
        await self._copy(directory / DISK_NAME, target / DISK_NAME)
        # Command output is copied too, and a log segment may vanish meanwhile. The markers of running
        # commands are left out, because nothing runs in the copy.
        with contextlib.suppress(shutil.Error):
            others = shutil.ignore_patterns(DISK_NAME, RUNNING_COMMANDS, "disk.json", FOLDER, VIEWS)
            await asyncio.to_thread(shutil.copytree, directory, target, ignore=others, dirs_exist_ok=True)
        await asyncio.to_thread(MemoryFolder.of(directory).copy_to, MemoryFolder.of(target))
        shutil.copy(directory / "disk.json", target)

    async def delete_drive(self, drive_id: UUID) -> None:
        directory = self.pool.drives / str(drive_id)
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(loops.require_unused, directory / DISK_NAME)
        await self.delete(directory)

    async def delete(self, directory: Path) -> None:
        def remove() -> None:
            if directory.exists():
                shutil.rmtree(directory)

        self._lately_deleted.append(directory)
        await self._with_lock(directory, asyncio.to_thread(remove))

    def _existing(self, directory: Path, what: str, *, may_create: bool) -> Disk | None:
        """Returns the disk, or None if it is missing and may be created now."""
        if disk := open_disk(directory, backend=self._backend):
            return disk
        if not may_create:
            raise HostError(f"The {what} is missing from its host. Ask the operator to restore it.")
        if self.is_low():
            raise HostError("Its host is short of disk space.", code="no_capacity")
        return None

    async def _with_lock(self, directory: Path, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` under the directory's lock.

        A thread cannot be cancelled, so the lock outlasts a cancelled caller.
        """
        lock = self._locks.setdefault(directory, asyncio.Lock())

        async def locked() -> T:
            async with lock:
                return await work

        return await asyncio.shield(locked())


def _as_drive(mount: MountSpec, path: Path) -> Drive:
    # A file object closes the device when it is garbage-collected, even if the start has been cancelled.
    device = open(loops.attach(path), "r+b", buffering=0)  # noqa: SIM115
    return Drive(device, path.stat().st_size, mount.path, mount.read_only)
