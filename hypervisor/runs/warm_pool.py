"""The warm pool: booted machines, blank disks and network interfaces that a host prepares so that starts are quick.

Each item is handed out once, and nothing that a sandbox has used returns to the pool. The pool does not
outlive the daemon.
"""

import asyncio
import contextlib
import logging
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from hypervisor.backends.base import Backend, Machine, MachineSize
from hypervisor.network.host_network import HostNetwork
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy, RunSpec, WarmPoolCounts
from hypervisor.runs.guest import Guest
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import Disk, create_disk
from hypervisor.storage.store import Store

logger = logging.getLogger(__name__)

ROUND_SECONDS = 2
# Refilling waits until no sandbox has been starting for this long, but never longer than ROUND_SECONDS.
QUIET_SECONDS = 0.3
REST_AFTER_FAILURE_SECONDS = 30
BOOT_SECONDS = 300
# If the daemon dies and is not restarted, the watchdogs stop its warm machines after this long.
LEASE_SECONDS = 900
MIN_FREE_MEMORY_MIB = 1024

_WARM_UP_COMMAND = ["/bin/bash", "-c", "/bin/echo"]


@dataclass
class Spare:
    """A blank disk, and the warm machine that has booted on it, if any."""

    disk: Disk
    disk_gib: int
    size: MachineSize | None
    guest: Guest | None = None


class WarmPool:
    def __init__(
        self, directory: HostDirectory, backend: Backend, host_network: HostNetwork, store: Store
    ) -> None:
        self.wanted = WarmPoolCounts()
        self._directory = directory
        self._backend = backend
        self._host_network = host_network
        self._store = store
        self._spares: list[Spare] = []
        self._booting: dict[asyncio.Timeout, MachineSize] = {}
        self._starts = 0
        self._started_at = 0.0
        self._changed = asyncio.Event()
        self._work: asyncio.Task[None] | None = None

    def set_target(self, target: WarmPoolCounts) -> None:
        self.wanted = target
        self._work = self._work or asyncio.create_task(self._keep_filled())
        self._changed.set()
        for boot, size in self._booting.items():
            if size not in self._wanted_sizes() and not boot.expired():
                boot.reschedule(0)

    def count(self) -> WarmPoolCounts:
        sizes = Counter(spare.size for spare in self._spares)
        return WarmPoolCounts(
            disk_gib=self.wanted.disk_gib,
            blank_disks=min(sizes[None], len(self._host_network.spare_interfaces)),
            machines=[(size.vcpus, size.memory_mib, sizes[size]) for size in self._wanted_sizes()],
        )

    def claim(self, spec: RunSpec, sandbox_directory: Path) -> Guest | None:
        """Gives a new sandbox a spare disk if one fits, by renaming its folder.

        Returns the disk's warm machine, if any.
        """
        if not spec.may_create_disk or spec.snapshot_id or sandbox_directory.exists() or self._store.is_low():
            return None

        sizes = [None] if spec.mounts else [MachineSize(spec.vcpus, spec.memory_mib), None]
        fitting = (spare for size in sizes for spare in self._spares if spare.size == size)
        if not (
            spare := next(
                (each for each in fitting if each.disk_gib == spec.disk_gib and self._is_usable(each)), None
            )
        ):
            return None

        spare.disk.path.parent.rename(sandbox_directory)
        self._spares.remove(spare)
        return spare.guest

    @contextlib.contextmanager
    def refill_paused(self) -> Iterator[None]:
        """Wraps the start of a sandbox, so that refilling the pool does not compete with it."""
        self._starts += 1
        try:
            yield
        finally:
            self._starts -= 1
            self._started_at = time.monotonic()
            self._changed.set()

    async def close(self) -> None:
        self.wanted = WarmPoolCounts()
        if work := self._work:
            self._work = None
            work.cancel()
            await asyncio.wait([work])
        await self._trim(Counter())
        await self._host_network.keep_spare_interfaces(0, self._backend.interface_kind)

    async def _keep_filled(self) -> None:
        while True:
            self._changed.clear()
            try:
                if await self._refill():
                    continue
            except (HostError, OSError) as error:
                logger.warning("Could not refill the warm pool: %r", error)
                await asyncio.sleep(REST_AFTER_FAILURE_SECONDS)
            except Exception:
                logger.exception("The warm pool failed")
                await asyncio.sleep(REST_AFTER_FAILURE_SECONDS)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ROUND_SECONDS):
                    await self._changed.wait()

    async def _refill(self) -> bool:
        """Takes one step towards the target, and returns whether more may be missing."""
        await self._wait_for_quiet()
        wanted = Counter[MachineSize | None]()
        if self._has_room():
            wanted.update([*self._wanted_sizes().elements(), *[None] * self.wanted.blank_disks])
        await self._trim(wanted)
        # Refilling needs a wider margin. Otherwise new items would use up the room and be discarded, in a loop.
        if not self._has_room(margin=2):
            wanted.clear()

        held = Counter(spare.size for spare in self._spares)
        # The kind of item that the pool has fewest of is made first.
        missing = sorted((wanted - held).elements(), key=held.__getitem__)
        at_once = max(len(os.sched_getaffinity(0)) // 4, 1)
        await _finish_all([self._make(size) for size in missing[:at_once]])
        await self._host_network.keep_spare_interfaces(self.wanted.blank_disks, self._backend.interface_kind)
        return bool(missing)

    async def _wait_for_quiet(self) -> None:
        deadline = time.monotonic() + ROUND_SECONDS
        while (now := time.monotonic()) < deadline and (
            self._starts or now < self._started_at + QUIET_SECONDS
        ):
            await asyncio.sleep(QUIET_SECONDS / 3)

    async def _trim(self, wanted: Counter[MachineSize | None]) -> None:
        kept = Counter[MachineSize | None]()
        for spare in list(self._spares):
            if spare not in self._spares:
                continue
            if (
                kept[spare.size] < wanted[spare.size]
                and spare.disk_gib == self.wanted.disk_gib
                and self._is_usable(spare)
            ):
                kept[spare.size] += 1
                if spare.guest:
                    spare.guest.watchdog.extend(time.monotonic() + LEASE_SECONDS)
            else:
                self._spares.remove(spare)
                await _finish_all([_discard(spare)], shielded=True)

    async def _make(self, size: MachineSize | None) -> None:
        name, image, disk_gib = uuid4().hex, self._directory.current_image(), self.wanted.disk_gib
        folder = self._store.pool.blank_disks / name
        try:
            disk = await asyncio.to_thread(
                create_disk, folder, size_gib=disk_gib, backend=self._backend.name, image_id=image.id
            )
        except (HostError, OSError):
            shutil.rmtree(folder, ignore_errors=True)
            raise

        spare = Spare(disk, disk_gib, size)
        try:
            if size:
                (self._directory.warm / name).mkdir()
                spare.guest = Guest(self._directory.warm / name, self._backend, self._host_network)
                await self._boot(spare.guest, Machine(image, size, disk.path, in_background=True))
        except BaseException as error:
            await _discard(spare)
            if isinstance(error, TimeoutError) and size not in self._wanted_sizes():
                return
            raise
        self._spares.append(spare)

    async def _boot(self, guest: Guest, machine: Machine) -> None:
        async with asyncio.timeout(BOOT_SECONDS) as boot:
            self._booting[boot] = machine.size
            try:
                await guest.boot(machine, NetworkPolicy(), time.monotonic() + LEASE_SECONDS, None)
                await guest.warm_up(_WARM_UP_COMMAND)
            finally:
                del self._booting[boot]
        guest.suspend()

    def _has_room(self, margin: float = 1) -> bool:
        return not self._store.is_low(margin) and _free_memory_mib() > MIN_FREE_MEMORY_MIB * margin

    def _wanted_sizes(self) -> Counter[MachineSize]:
        return Counter({MachineSize(vcpus, mib): count for vcpus, mib, count in self.wanted.machines})

    def _is_usable(self, spare: Spare) -> bool:
        is_current = spare.disk.image_id == self._directory.choices()["image"]
        return is_current and (spare.guest is None or spare.guest.watchdog.alive)


async def _discard(spare: Spare) -> None:
    if guest := spare.guest:
        await guest.destroy("stopped")
        await guest.network.detach()
        shutil.rmtree(guest.directory)
    await asyncio.to_thread(shutil.rmtree, spare.disk.path.parent)


async def _finish_all(steps: list[Coroutine[Any, Any, None]], *, shielded: bool = False) -> None:
    """Runs the steps, and waits for all of them even if one fails or the caller is cancelled."""
    work = asyncio.gather(*steps, return_exceptions=True)
    try:
        outcomes = await (asyncio.shield(work) if shielded else work)
    finally:
        await asyncio.wait([work])
    for error in filter(None, outcomes):
        raise error


def _free_memory_mib() -> int:
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return int(found[1]) // 1024 if found else 0
