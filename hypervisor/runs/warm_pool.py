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
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from hypervisor.agent.layout import TOOLS
from hypervisor.backends.base import Backend, Machine, MachineSize
from hypervisor.network.host_network import HostNetwork
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy, RunSpec, WarmPoolCounts
from hypervisor.runs.demand import Demand, Kind
from hypervisor.runs.guest import Guest
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import Disk
from hypervisor.storage.store import Origin, Store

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
# A user's image or snapshot may lack those programs, and its own must not run before it is paid for. So what most
# commands need of it is only read.
_READ_AHEAD = f"""
files=()
libraries=(/lib{{,64}}/ld-* /lib{{64,/x86_64-linux-gnu}}/libc.so.6 /etc/ld.so.cache)
for path in {{/usr/local,/usr,}}/{{s,}}bin/{{ba,}}sh "${{libraries[@]}}"; do
    [[ -f $path ]] && files+=("$path")
done
{TOOLS}/head -c 4194304 /dev/null "${{files[@]::20}}" > /dev/null; {TOOLS}/uname
"""
_WARM_UP_WITH_TOOLS = [f"{TOOLS}/bash", "-c", _READ_AHEAD]


@dataclass
class Spare:
    """An unused disk, and the warm machine that has booted on it, if any."""

    kind: Kind
    disk: Disk
    runtime_id: str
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
        self._demand = Demand()
        self._spares: list[Spare] = []
        # The tasks that are making or discarding a spare. Its disk exists meanwhile, though it is not listed.
        self._busy: dict[asyncio.Task[None], Kind] = {}
        self._booting: dict[asyncio.Timeout, Kind] = {}
        self._starts = 0
        self._started_at = 0.0
        self._changed = asyncio.Event()
        self._work: asyncio.Task[None] | None = None

    def set_target(self, target: WarmPoolCounts) -> None:
        self.wanted = target
        self._work = self._work or asyncio.create_task(self._keep_filled())
        self._on_change()

    def count(self) -> WarmPoolCounts:
        held = Counter(spare.kind for spare in self._spares)
        return WarmPoolCounts(
            disk_gib=self.wanted.disk_gib,
            blank_disks=min(held[self._blank], len(self._host_network.spare_interfaces)),
            machines=[
                (kind.size.vcpus, kind.size.memory_mib, held[kind]) for kind in self._usual() if kind.size
            ],
        )

    def count_on_demand(self) -> int:
        return sum(spare.kind.origin != self._blank.origin for spare in self._spares)

    def claim(self, spec: RunSpec, sandbox_directory: Path) -> Guest | None:
        """Gives a new sandbox a spare disk if one fits, by renaming its folder.

        Returns the disk's warm machine, if any.
        """
        if spec.memory_from or not spec.may_create_disk or sandbox_directory.exists() or self._store.is_low():
            return None

        kinds = [Kind(origin := Origin.of(spec), None)]
        if not (spec.mounts or spec.environment.is_for_build):
            kinds.insert(0, Kind(origin, MachineSize(spec.vcpus, spec.memory_mib)))
            if origin != self._blank.origin:
                self._demand.note_create(kinds[0], spec.network)
        fitting = (spare for kind in kinds for spare in self._spares if spare.kind == kind)
        if not (spare := next(filter(self._is_usable, fitting), None)):
            return None

        spare.disk.path.parent.rename(sandbox_directory)
        self._spares.remove(spare)
        return spare.guest

    async def forget(self, is_gone: Callable[[Origin], bool]) -> None:
        """Discards the machines of an image or a snapshot that is being deleted, and waits until all are gone."""
        while True:
            self._demand.forget(is_gone)
            self._on_change()
            for spare in [spare for spare in self._spares if is_gone(spare.kind.origin)]:
                self._drop(spare)
            if not (tasks := [task for task, kind in self._busy.items() if is_gone(kind.origin)]):
                return
            await _finish_all(tasks, shielded=True)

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
        await self._trim(self._wanted_kinds() if self._has_room() else Counter())
        # Refilling needs a wider margin. Otherwise new items would use up the room and be discarded, in a loop.
        wanted = self._wanted_kinds() if self._has_room(margin=2) else Counter()

        held = Counter(spare.kind for spare in self._spares)
        # The kind of item that the pool has fewest of is made first.
        missing = sorted((wanted - held).elements(), key=held.__getitem__)
        at_once = max(len(os.sched_getaffinity(0)) // 4, 1)
        await _finish_all([self._begin(kind, self._make(kind)) for kind in missing[:at_once]])
        await self._host_network.keep_spare_interfaces(self.wanted.blank_disks, self._backend.interface_kind)
        return bool(missing)

    async def _wait_for_quiet(self) -> None:
        deadline = time.monotonic() + ROUND_SECONDS
        while (now := time.monotonic()) < deadline and (
            self._starts or now < self._started_at + QUIET_SECONDS
        ):
            await asyncio.sleep(QUIET_SECONDS / 3)

    async def _trim(self, wanted: Counter[Kind]) -> None:
        kept = Counter[Kind]()
        for spare in list(self._spares):
            if spare not in self._spares:
                continue
            if kept[spare.kind] < wanted[spare.kind] and self._is_usable(spare):
                kept[spare.kind] += 1
                if spare.guest:
                    spare.guest.watchdog.extend(time.monotonic() + LEASE_SECONDS)
            else:
                await _finish_all([self._drop(spare)], shielded=True)

    def _drop(self, spare: Spare) -> asyncio.Task[None]:
        self._spares.remove(spare)
        return self._begin(spare.kind, _discard(spare))

    def _begin(self, kind: Kind, step: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._busy[task := asyncio.create_task(step)] = kind
        task.add_done_callback(self._busy.pop)
        return task

    async def _make(self, kind: Kind) -> None:
        try:
            self._spares.append(await self._make_spare(kind))
        except (HostError, OSError) as error:
            if kind.origin != self._blank.origin:
                # One user's broken snapshot must not keep the whole pool from filling.
                logger.warning("Could not boot a warm machine of %s: %r", kind, error)
                self._demand.forget(lambda origin: origin == kind.origin)
            elif kind in self._wanted_kinds():
                raise

    async def _make_spare(self, kind: Kind) -> Spare:
        folder, runtime = self._store.pool.blank_disks / uuid4().hex, self._store.runtime()
        try:
            spare = Spare(
                kind, await self._store.prepare_disk(folder, kind.origin, may_create=True), runtime.id
            )
        except (HostError, OSError):
            shutil.rmtree(folder, ignore_errors=True)
            raise

        try:
            if kind.size:
                image = self._store.images.get(spare.disk.image_id)
                (self._directory.warm / folder.name).mkdir()
                spare.guest = Guest(self._directory.warm / folder.name, self._backend, self._host_network)
                machine = Machine(runtime, kind.size, spare.disk.path, image, in_background=True)
                await self._boot(spare.guest, machine, kind)
        except BaseException:
            await _discard(spare)
            raise
        return spare

    async def _boot(self, guest: Guest, machine: Machine, kind: Kind) -> None:
        """A user's files could run code, through /etc/ld.so.preload. They get a network only once suspended."""
        is_users = bool(kind.origin.image_id or kind.origin.snapshot_id)
        async with asyncio.timeout(BOOT_SECONDS) as boot:
            self._booting[boot] = kind
            try:
                self._cancel_unwanted_boots()
                policy = NetworkPolicy(mode="none" if is_users else "open")
                await guest.boot(machine, policy, time.monotonic() + LEASE_SECONDS, None)
                await guest.warm_up(_WARM_UP_WITH_TOOLS if is_users else _WARM_UP_COMMAND)
            finally:
                del self._booting[boot]
        guest.suspend()
        if (wanted := self._demand.policy_of(kind)) != policy:
            await guest.network.enforce(wanted)
        if cgroup := guest.watchdog.cgroup:
            self._demand.note_memory(kind, cgroup.memory_bytes() // 2**20)

    def _on_change(self) -> None:
        self._changed.set()
        self._cancel_unwanted_boots()

    def _cancel_unwanted_boots(self) -> None:
        wanted = self._wanted_kinds()
        for boot, kind in self._booting.items():
            if kind not in wanted and not boot.expired():
                boot.reschedule(0)

    def _has_room(self, margin: float = 1) -> bool:
        return not self._store.is_low(margin) and _free_memory_mib() > MIN_FREE_MEMORY_MIB * margin

    @property
    def _blank(self) -> Kind:
        return Kind(Origin(self.wanted.disk_gib), None)

    def _usual(self) -> Counter[Kind]:
        sizes = {MachineSize(vcpus, mib): count for vcpus, mib, count in self.wanted.machines}
        return Counter({Kind(self._blank.origin, size): count for size, count in sizes.items()})

    def _wanted_kinds(self) -> Counter[Kind]:
        target = self.wanted
        asked = self._demand.wanted(most_of_a_kind=target.most_of_a_kind, memory_mib=target.demand_memory_mib)
        return self._usual() + Counter({self._blank: target.blank_disks}) + asked

    def _is_usable(self, spare: Spare) -> bool:
        is_current = spare.runtime_id == self._directory.choices()["image"]
        return is_current and (spare.guest is None or spare.guest.watchdog.alive)


async def _discard(spare: Spare) -> None:
    if guest := spare.guest:
        await guest.destroy("stopped")
        await guest.network.detach()
        shutil.rmtree(guest.directory)
    await asyncio.to_thread(shutil.rmtree, spare.disk.path.parent)


async def _finish_all(tasks: list[asyncio.Task[None]], *, shielded: bool = False) -> None:
    """Waits for all the tasks, even if one fails or the caller is cancelled."""
    work = asyncio.gather(*tasks, return_exceptions=True)
    try:
        outcomes = await (asyncio.shield(work) if shielded else work)
    finally:
        await asyncio.wait([work])
    for error in filter(None, outcomes):
        raise error


def _free_memory_mib() -> int:
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return int(found[1]) // 1024 if found else 0
