"""What a host makes ahead of time, so that a start need not wait for it: warm machines, blank disks and ports.

Each is handed out once, and nothing that a sandbox has had ever comes back. None of it outlives the daemon.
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

from hypervisor.backends.base import Backend, Machine, Shape
from hypervisor.network.host_network import HostNetwork
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy, RunSpec, Stock
from hypervisor.runs.guest import Guest
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import Disk, create_disk
from hypervisor.storage.store import Store

logger = logging.getLogger(__name__)

ROUND_SECONDS = 2
# Refilling waits until no sandbox has been starting for this long, but for no more than a round.
LULL_SECONDS = 0.3
REST_AFTER_FAILURE_SECONDS = 30
BOOT_SECONDS = 300
# If the daemon dies and no other comes, this is when the watchdogs end its warm machines.
LEASE_SECONDS = 900
MIN_FREE_MEMORY_MIB = 1024

_REHEARSAL = ["/bin/bash", "-c", "/bin/echo"]


@dataclass
class Spare:
    """A blank disk, and perhaps a machine that has booted on it."""

    disk: Disk
    disk_gib: int
    shape: Shape | None
    guest: Guest | None = None


class WarmPool:
    def __init__(
        self, directory: HostDirectory, backend: Backend, host_network: HostNetwork, store: Store
    ) -> None:
        self.wanted = Stock()
        self._directory = directory
        self._backend = backend
        self._host_network = host_network
        self._store = store
        self._items: list[Spare] = []
        self._booting: dict[asyncio.Timeout, Shape] = {}
        self._starts = 0
        self._started_at = 0.0
        self._changed = asyncio.Event()
        self._work: asyncio.Task[None] | None = None

    def want(self, stock: Stock) -> None:
        self.wanted = stock
        self._work = self._work or asyncio.create_task(self._keep_stocked())
        self._changed.set()
        for boot, shape in self._booting.items():
            if shape not in self._wanted_shapes() and not boot.expired():
                boot.reschedule(0)

    def count(self) -> Stock:
        shapes = Counter(item.shape for item in self._items)
        return Stock(
            disk_gib=self.wanted.disk_gib,
            parts=min(shapes[None], len(self._host_network.spare_ports)),
            machines=[(shape.vcpus, shape.memory_mib, shapes[shape]) for shape in self._wanted_shapes()],
        )

    def supply(self, spec: RunSpec, sandbox_directory: Path) -> Guest | None:
        """Gives a new sandbox a disk if there is one, and returns the machine that runs on it if there is one."""
        if not spec.may_create_disk or spec.snapshot_id or sandbox_directory.exists() or self._store.is_low():
            return None

        shapes = [None] if spec.mounts else [Shape(spec.vcpus, spec.memory_mib), None]
        fitting = (item for shape in shapes for item in self._items if item.shape == shape)
        if not (
            item := next((i for i in fitting if i.disk_gib == spec.disk_gib and self._is_sound(i)), None)
        ):
            return None

        item.disk.path.parent.rename(sandbox_directory)
        self._items.remove(item)
        return item.guest

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Spans a real start."""
        self._starts += 1
        try:
            yield
        finally:
            self._starts -= 1
            self._started_at = time.monotonic()
            self._changed.set()

    async def close(self) -> None:
        self.wanted = Stock()
        if work := self._work:
            self._work = None
            work.cancel()
            await asyncio.wait([work])
        await self._trim(Counter())
        await self._host_network.keep_spare_ports(0, self._backend.interface)

    async def _keep_stocked(self) -> None:
        while True:
            self._changed.clear()
            try:
                if await self._restock():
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

    async def _restock(self) -> bool:
        """One step. True if more may be missing."""
        await self._wait_for_lull()
        wanted = Counter[Shape | None]()
        if self._has_room():
            wanted.update([*self._wanted_shapes().elements(), *[None] * self.wanted.parts])
        await self._trim(wanted)
        # Or what it makes would itself use the room up, and be discarded, over and over.
        if not self._has_room(margin=2):
            wanted.clear()

        held = Counter(item.shape for item in self._items)
        # The kind of which there are fewest is made first.
        missing = sorted((wanted - held).elements(), key=held.__getitem__)
        at_once = max(len(os.sched_getaffinity(0)) // 4, 1)
        await _all_to_their_end([self._make(shape) for shape in missing[:at_once]])
        await self._host_network.keep_spare_ports(self.wanted.parts, self._backend.interface)
        return bool(missing)

    async def _wait_for_lull(self) -> None:
        deadline = time.monotonic() + ROUND_SECONDS
        while (now := time.monotonic()) < deadline and (
            self._starts or now < self._started_at + LULL_SECONDS
        ):
            await asyncio.sleep(LULL_SECONDS / 3)

    async def _trim(self, wanted: Counter[Shape | None]) -> None:
        kept = Counter[Shape | None]()
        for item in list(self._items):
            if item not in self._items:
                continue
            if (
                kept[item.shape] < wanted[item.shape]
                and item.disk_gib == self.wanted.disk_gib
                and self._is_sound(item)
            ):
                kept[item.shape] += 1
                if item.guest:
                    item.guest.watchdog.extend(time.monotonic() + LEASE_SECONDS)
            else:
                self._items.remove(item)
                await _all_to_their_end([_discard(item)], shielded=True)

    async def _make(self, shape: Shape | None) -> None:
        name, image, disk_gib = uuid4().hex, self._directory.current_image(), self.wanted.disk_gib
        folder = self._store.pool.stock / name
        try:
            disk = await asyncio.to_thread(
                create_disk, folder, size_gib=disk_gib, backend=self._backend.name, image_id=image.id
            )
        except (HostError, OSError):
            shutil.rmtree(folder, ignore_errors=True)
            raise

        item = Spare(disk, disk_gib, shape)
        try:
            if shape:
                (self._directory.warm / name).mkdir()
                item.guest = Guest(self._directory.warm / name, self._backend, self._host_network)
                await self._boot(item.guest, Machine(image, shape, disk.path, in_background=True))
        except BaseException as error:
            await _discard(item)
            if isinstance(error, TimeoutError) and shape not in self._wanted_shapes():
                return
            raise
        self._items.append(item)

    async def _boot(self, guest: Guest, machine: Machine) -> None:
        async with asyncio.timeout(BOOT_SECONDS) as boot:
            self._booting[boot] = machine.shape
            try:
                await guest.boot(machine, NetworkPolicy(), time.monotonic() + LEASE_SECONDS, None)
                await guest.rehearse(_REHEARSAL)
            finally:
                del self._booting[boot]
        guest.suspend()

    def _has_room(self, margin: float = 1) -> bool:
        return not self._store.is_low(margin) and _free_memory_mib() > MIN_FREE_MEMORY_MIB * margin

    def _wanted_shapes(self) -> Counter[Shape]:
        return Counter({Shape(vcpus, mib): count for vcpus, mib, count in self.wanted.machines})

    def _is_sound(self, item: Spare) -> bool:
        is_current = item.disk.image_id == self._directory.choices()["image"]
        return is_current and (item.guest is None or item.guest.watchdog.alive)


async def _discard(item: Spare) -> None:
    if guest := item.guest:
        await guest.dismiss("stopped")
        await guest.network.detach()
        shutil.rmtree(guest.directory)
    await asyncio.to_thread(shutil.rmtree, item.disk.path.parent)


async def _all_to_their_end(steps: list[Coroutine[Any, Any, None]], *, shielded: bool = False) -> None:
    """Whether one fails or the caller is cancelled, none is left half way."""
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
