"""Starts a sandbox under runsc, and talks to its agent through two FIFOs that outlive the daemon."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hypervisor.backends.base import Booted, Machine, MachineSize, SavedState
from hypervisor.backends.boot_snapshots import BUILD_SECONDS, clone_or_boot
from hypervisor.backends.gvisor import bundle, process
from hypervisor.backends.gvisor.agent_bundle import agent_directory, ensure_agent
from hypervisor.backends.gvisor.boot_snapshots import GvisorBootSnapshot
from hypervisor.machines.cgroups import DiskShare
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import InterfaceKind
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import Isolation
from hypervisor.runtime.store import Runtime
from hypervisor.settings import Runsc


class GvisorBackend:
    name = "gvisor"
    isolation: Isolation = "gvisor"
    interface_kind: InterfaceKind = "namespace"
    engine = process.KERNEL

    def __init__(
        self, current_runtime: Callable[[], Runtime], *, runsc: Runsc, disk_mib_per_vcpu: float
    ) -> None:
        self._current_runtime = current_runtime
        self._runsc = runsc
        self._disk_mib_per_vcpu = disk_mib_per_vcpu

    @property
    def runsc(self) -> Path:
        runtime = self._current_runtime()
        if self._runsc is None and (released := runtime.gvisor_release / "usr/bin/runsc").exists():
            return released
        return self._runsc if isinstance(self._runsc, Path) else runtime.debians_runsc

    async def prepare_boot(self, runtime: Runtime, size: MachineSize) -> None:
        await asyncio.to_thread(ensure_agent, runtime)
        machine = Machine(runtime, size, Path())
        # A runsc that cannot checkpoint still boots.
        with contextlib.suppress(HostError):
            await GvisorBootSnapshot(machine, self.describe(machine)).ensure(time.monotonic() + BUILD_SECONDS)

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        if machine.drives or machine.for_build or machine.for_file_access:
            return Booted(await self.boot_cold(machine, watchdog, deadline), from_boot_snapshot=False)

        await asyncio.to_thread(ensure_agent, machine.runtime)
        boot_snapshot = GvisorBootSnapshot(machine, self.describe(machine))
        return await clone_or_boot(
            boot_snapshot,
            machine,
            watchdog,
            deadline,
            clone=lambda: self._start(machine, watchdog, deadline, boot_snapshot.directory),
            boot_cold=lambda: self._start(machine, watchdog, deadline),
        )

    async def boot_cold(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Link:
        await asyncio.to_thread(ensure_agent, machine.runtime)
        return await self._start(machine, watchdog, deadline)

    def mount_on_host(self, watchdog: Watchdog, slot: int | None) -> Path:
        """Goes through the watchdog's child, which is in the launcher's mount namespace and hidden from the guest."""
        return Path(f"/proc/{watchdog.machine_pid()}/root/run", "disk" if slot is None else f"drive{slot}")

    async def reconnect(self, directory: Path) -> Link:
        link = await Link.over_fifos(*(directory / name for name in process.FIFOS))
        with link.closed_on_failure():
            await link.greet(midstream=True)
        return link

    def describe(self, machine: Machine) -> dict[str, Any]:
        runsc, runtime = self.runsc, machine.runtime.directory
        return {
            "runsc": str(runsc.relative_to(runtime) if runsc.is_relative_to(runtime) else runsc),
            "agent": agent_directory(machine.runtime).name,
            "config": bundle.configuration(machine),
        }

    async def pause(self, watchdog: Watchdog) -> None:
        await process.tell_runsc(watchdog, "pause")

    async def unpause(self, watchdog: Watchdog) -> None:
        with contextlib.suppress(HostError):
            await process.tell_runsc(watchdog, "resume")

    async def save(self, watchdog: Watchdog, folder: Path) -> None:
        await process.checkpoint(watchdog, folder)

    async def restore(self, machine: Machine, state: SavedState, watchdog: Watchdog, deadline: float) -> Link:
        link = await process.launch(machine, state.description, watchdog, deadline, state.folder)
        with link.closed_on_failure():
            await link.hold()
            self._limit_disks(machine, watchdog)
        _unpin(watchdog)
        return link

    async def _start(
        self, machine: Machine, watchdog: Watchdog, deadline: float, boot_snapshot: Path | None = None
    ) -> Link:
        link = await process.launch(machine, self.describe(machine), watchdog, deadline, boot_snapshot)
        with link.closed_on_failure():
            await link.greet()
            self._limit_disks(machine, watchdog)
        _unpin(watchdog)
        return link

    def _limit_disks(self, machine: Machine, watchdog: Watchdog) -> None:
        """Limits disk rates after the boot, as the launcher picks the disk's loop device."""
        if watchdog.cgroup and (share := DiskShare.of(machine.size.vcpus, self._disk_mib_per_vcpu)):
            for slot in (None, *range(len(machine.drives))):
                watchdog.cgroup.limit_device(self.mount_on_host(watchdog, slot).stat().st_dev, share)


def _unpin(watchdog: Watchdog) -> None:
    """Lets the booted machine run on any core. From now on only its CPU quota limits it."""
    cores = os.sched_getaffinity(0)
    for thread in watchdog.cgroup.threads() if watchdog.cgroup else []:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cores)
