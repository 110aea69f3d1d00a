"""Gives a new run its machine: one from the warm pool, one restored from saved memory, or one that boots."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from hypervisor.agent.frames import VERSION
from hypervisor.backends.base import Machine, MachineSize
from hypervisor.machines.link import printable
from hypervisor.machines.watchdog_process import traffic_of
from hypervisor.protocol.errors import HostError
from hypervisor.runs.context import RunContext
from hypervisor.runs.guest import Guest
from hypervisor.runs.mounted_disks import Disks
from hypervisor.runs.record import Record, save_environment
from hypervisor.runs.sessions import Sessions
from hypervisor.runtime.store import Runtime, RuntimeStore
from hypervisor.storage.copies import copy_file
from hypervisor.storage.disks import DISK_NAME, Disk, Drive
from hypervisor.storage.memory import MemoryFolder, SavedMemory
from hypervisor.system.processor import processor_features
from hypervisor.system.records import flush

logger = logging.getLogger(__name__)

ASSIGN_SECONDS = 15
# A first restore may fail for a passing reason, which must not cost the sandbox its processes.
RESTORE_ATTEMPTS = 2


class MemoryUnusable(Exception):
    """The text says why, as a sentence for the user."""


@dataclass(frozen=True)
class Launch:
    record: Record
    guest: Guest
    disks: Disks
    sessions: Sessions
    context: RunContext
    deadline: float

    @property
    def _memory_folder(self) -> MemoryFolder:
        spec = self.record.spec
        if spec.memory_from != "pause" and spec.snapshot_id:
            return MemoryFolder.of(self.context.store.snapshot_directory(spec.snapshot_id))
        return self.context.memory

    async def run(self, paused: Sessions | None) -> bool:
        """`paused` is of the run that this one resumes, if the host still has its record.

        Returns whether the machine goes on with those sessions. Its link is then still held, since nothing may pass
        between it and its streams until the resume can no longer be given up.
        """
        record, directory = self.record, self.context.sandbox_directory
        # A disk from the warm pool was claimed by a rename, which must be durable before the user writes to it.
        flushed = asyncio.ensure_future(asyncio.to_thread(flush, directory.parent))
        try:
            if not (memory := await self._restore_if_possible()):
                await self._boot()
                self._end_paused(paused)
            elif paused:
                self.sessions.take_over(paused)
            else:
                await self._inherit_sessions()
        finally:
            await flushed
            record.parts = self.guest.parts
        record.from_boot_snapshot = self.guest.from_boot_snapshot
        if not record.spec.for_file_access:
            save_environment(directory, record.spec.environment)
        return bool(memory and paused)

    async def _inherit_sessions(self) -> None:
        assert self.guest.link
        self._end_paused(None)
        commands, terminals = self.sessions.inherit(self._memory_folder, self.record.spec.sandbox_id)
        self.record.inherited_commands = commands
        await self.guest.carry_on(self.record.spec, inherited=commands | terminals)
        self.sessions.follow(self.guest.link)

    def _end_paused(self, paused: Sessions | None) -> None:
        """The ends of the paused run's terminals have yet to be audited, so this run reports them."""
        if self.record.spec.memory_from == "pause":
            self.sessions.history.interrupt_all()
        if paused:
            paused.end_paused()
            self.sessions.take_over(paused)

    async def _restore_if_possible(self) -> SavedMemory | None:
        """Returns the memory that the machine now has, with its link held. Otherwise the record says why not."""
        try:
            return await self._restore() if self.record.spec.memory_from else None
        except MemoryUnusable as cause:
            if self.record.spec.memory_from == "fork":
                raise HostError(f"Its memory could not be carried over. {cause}") from None
            self.record.memory_lost_because = printable(cause)
            return None

    async def _boot(self) -> None:
        self.record.from_warm_pool = await self._use_warm_machine()
        if not self.record.from_warm_pool:
            spec, store = self.record.spec, self.context.store
            async with self._machine(store.runtime(), await store.disk_for(spec)) as machine:
                await self.guest.boot(machine, spec.network, self.deadline, spec)

    async def _use_warm_machine(self) -> bool:
        """Returns whether the run got a working warm machine.

        A dead one is removed, so another can boot on its disk.
        """
        if self.guest.link:
            try:
                async with asyncio.timeout(ASSIGN_SECONDS):
                    await self.guest.assign(self.record.spec, self.deadline)
                return True
            except (HostError, OSError) as error:
                logger.warning("Run %s could not use its warm machine: %r", self.record.spec.id, error)
            await self._remove_machine()
        return False

    async def _restore(self) -> SavedMemory:
        spec, store, folder = self.record.spec, self.context.store, self._memory_folder
        if not (memory := folder.load()):
            raise MemoryUnusable("The saved memory is missing from its host.")
        runtime = self._check(memory)

        # Any disk that exists already may have been written to, if only by a start that failed.
        is_new = not (self.context.sandbox_directory / DISK_NAME).exists()
        disk = await store.disk_for(spec)
        for attempt in range(RESTORE_ATTEMPTS):
            if attempt or not is_new:
                await store.rewind(self.context.sandbox_directory, folder.disk())
            async with self._machine(runtime, disk, memory) as machine:
                try:
                    await self.guest.restore(machine, spec.network, self.deadline, memory, folder.state)
                    return memory
                except HostError as error:
                    await self._remove_machine()
                    failure = self.guest.watchdog.console_tail() or error.message
            logger.warning("Run %s could not be restored: %s", spec.id, failure)
        if store.is_low():
            raise HostError("Its host is short of disk space.", code="no_capacity")
        raise MemoryUnusable(f"Restoring it failed: {failure[-300:]}")

    def _check(self, memory: SavedMemory) -> Runtime:
        """Returns the runtime that the memory was saved with, which may no longer be the current one."""
        spec, saved = self.record.spec, memory.spec
        if memory.frozen_because:
            raise MemoryUnusable("It was frozen in its host's memory, which has been lost, as in a reboot.")
        if (spec.vcpus, spec.memory_mib) != (saved.vcpus, saved.memory_mib):
            raise MemoryUnusable("The memory was saved at another size.")
        if spec.disk_gib * 2**30 > self._memory_folder.disk().stat().st_size:
            raise MemoryUnusable("The memory was saved with a smaller disk.")
        if [(m.drive_id, m.path, m.read_only) for m in spec.mounts] != [
            (m.drive_id, m.path, m.read_only) for m in saved.mounts
        ]:
            raise MemoryUnusable("The memory was saved with other drives.")
        if spec.environment.has_docker != saved.environment.has_docker:
            raise MemoryUnusable("The memory was saved without Docker.")
        if not self.disks.has_marks_of(memory.id):
            raise MemoryUnusable("A drive has been written to since the memory was saved.")
        if memory.parts.agent_protocol != VERSION:
            raise MemoryUnusable("The memory was saved by a release that this one cannot talk to.")
        if not processor_features().issuperset(memory.parts.processor_features):
            raise MemoryUnusable("Its host's processor has changed since the memory was saved.")
        try:
            return RuntimeStore().get(memory.parts.runtime_id)
        except HostError:
            raise MemoryUnusable(
                "The runtime that the memory was saved with is missing from its host."
            ) from None

    @contextlib.asynccontextmanager
    async def _machine(
        self, runtime: Runtime, disk: Disk, memory: SavedMemory | None = None
    ) -> AsyncIterator[Machine]:
        spec, store = self.record.spec, self.context.store
        with contextlib.ExitStack() as stack:
            drives: list[Drive] = []
            for slot, mount in enumerate(spec.mounts):
                view = self.disks.view(slot)
                drives.append(
                    await store.attach_saved_drive(mount, view, self._memory_folder.disk(slot), memory.id)
                    if memory
                    else await store.attach_drive(mount, view)
                )
                stack.enter_context(drives[-1].device)

            is_taken = spec.for_file_access and self.context.memory.exists()
            yield Machine(
                runtime,
                MachineSize(spec.vcpus, spec.memory_mib),
                await self._scratch_copy(disk.path, stack) if is_taken else disk.path,
                image=store.images.get(disk.image_id),
                sources=[store.images.get(each) for each in spec.source_ids],
                for_file_access=spec.for_file_access,
                for_build=spec.environment.is_for_build,
                drives=drives,
            )
            self.record.traffic_before = [traffic_of(drive.device.fileno()) for drive in drives]

    async def _scratch_copy(self, path: Path, stack: contextlib.ExitStack) -> Path:
        """A paused sandbox's disk must stay as it is. The copy is unlinked, and so disappears with its machine."""
        copy = self.context.store.pool.temporary / uuid4().hex
        stack.callback(copy.unlink, missing_ok=True)
        await asyncio.to_thread(copy_file, path, copy)
        return copy

    async def _remove_machine(self) -> None:
        await self.guest.destroy("failed")
        await self.guest.network.detach()
