"""A run's disk and drives as the host sees them: their size, their traffic, and copies made while they are in use."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from hypervisor.agent.drives import trim
from hypervisor.backends.base import Backend
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import MountReport, MountSpec, RunSpec
from hypervisor.storage.copies import copy_file
from hypervisor.storage.disks import DISK_NAME, used_bytes
from hypervisor.storage.memory import DRIVE_MARK, MemoryFolder, has_mark
from hypervisor.storage.pool import VIEWS, Pool
from hypervisor.storage.write_errors import count_messages, has_lost_writes
from hypervisor.system.records import replace_file


class Disks:
    def __init__(
        self,
        spec: RunSpec,
        pool: Pool,
        backend: Backend,
        watchdog: Watchdog,
        *,
        on_lost_writes: Callable[[], None],
    ) -> None:
        self._on_lost_writes = on_lost_writes
        self._check: asyncio.Task[None] | None = None
        self._spec, self._pool, self._backend, self._watchdog = spec, pool, backend, watchdog
        self._views = pool.sandboxes / str(spec.sandbox_id) / VIEWS
        self._checking = asyncio.Lock()
        # ext4's count of messages for each mount, when it was last checked.
        self._messages: dict[Path, int] = {}
        self._has_lost_writes = False
        # The drive slot of each folder that the run writes to. The slot of the sandbox's own disk is None.
        self._written: dict[Path, int | None] = {pool.sandboxes / str(spec.sandbox_id): None}
        self._written |= {self._folder_of(m): slot for slot, m in enumerate(spec.mounts) if not m.read_only}

    def writes_to(self, file: Path) -> bool:
        return file.parent in self._written

    async def copy(self, source: Path, target: Path, link: Link, is_running: Callable[[], bool]) -> None:
        slot = self._written[source.parent]
        # If the guest does not answer, the copy looks like a disk after a power cut, which ext4 recovers from.
        with contextlib.suppress(HostError):
            await link.call("freeze_disk", slot=slot)
        try:
            mounted = self._backend.mount_on_host(self._watchdog, slot)
            await asyncio.to_thread(copy_file, source, target, freezing=mounted if is_running() else None)
        finally:
            with contextlib.suppress(HostError):
                await link.call("thaw_disk")

    def copy_all_to(self, folder: MemoryFolder) -> None:
        """Copies the disk and every drive of a guest that is paused."""
        for directory, slot in self._written.items():
            mounted = self._backend.mount_on_host(self._watchdog, slot)
            copy_file(directory / DISK_NAME, folder.disk(slot), freezing=mounted)
        for slot, mount in enumerate(self._spec.mounts):
            if mount.read_only:
                copy_file(self.view(slot), folder.disk(slot))

    def mark_drives(self, memory_id: UUID) -> None:
        for directory, slot in self._written.items():
            if slot is not None:
                replace_file(directory / DRIVE_MARK, str(memory_id).encode())

    def has_marks_of(self, memory_id: UUID) -> bool:
        return all(has_mark(drive, memory_id) for drive, slot in self._written.items() if slot is not None)

    def view(self, slot: int) -> Path:
        """The run's own copy of a read-only drive."""
        return self._views / f"{slot}.ext4"

    def remove_views(self) -> None:
        if self._spec.mounts:
            shutil.rmtree(self._views, ignore_errors=True)

    async def confirm_writes(self, *, flushes: bool = False) -> None:
        """Checks what the host has mounted, and with `flushes` flushes it first. A microVM sees its own errors."""
        async with self._checking:
            for mount in self._mounted():
                messages = count_messages(mount)
                is_due = flushes or messages != self._messages.get(mount)
                self._has_lost_writes |= await asyncio.to_thread(has_lost_writes, mount, flushes=is_due)
                self._messages[mount] = messages
        if self._has_lost_writes:
            self._on_lost_writes()
            raise HostError("The host's disk is full or faulty, so this could not be saved.")

    def check_soon(self) -> None:
        """Stops the run if its disk has lost a write, because its programs would go on as if it had not."""

        async def check() -> None:
            with contextlib.suppress(HostError, OSError):
                await self.confirm_writes()

        # The mounts disappear when the machine ends.
        with contextlib.suppress(OSError):
            has_news = any(count_messages(mount) != self._messages.get(mount) for mount in self._mounted())
            if has_news and not self._checking.locked():
                self._check = asyncio.create_task(check())

    def _mounted(self) -> list[Path]:
        mounts = (self._backend.mount_on_host(self._watchdog, slot) for slot in self._written.values())
        return [mount for mount in mounts if mount]

    def reports(self, traffic_before: list[tuple[int, int]]) -> list[MountReport]:
        if not traffic_before:
            return []
        traffic = self._watchdog.drive_traffic() or traffic_before
        return [
            MountReport(
                read_bytes=max(now[0] - then[0], 0),
                written_bytes=max(now[1] - then[1], 0),
                used_bytes=None if mount.read_only else used_bytes(self._folder_of(mount)),
            )
            for mount, then, now in zip(self._spec.mounts, traffic_before, traffic, strict=True)
        ]

    def trim_drives(self) -> None:
        """Trims the drives that the host has mounted. A microVM trims its own drives as it halts."""
        for slot, mount in enumerate(self._spec.mounts):
            with contextlib.suppress(OSError):
                if not mount.read_only and (path := self._backend.mount_on_host(self._watchdog, slot)):
                    trim(folder := os.open(path, os.O_RDONLY))
                    os.close(folder)

    def _folder_of(self, mount: MountSpec) -> Path:
        return self._pool.drives / str(mount.drive_id)
