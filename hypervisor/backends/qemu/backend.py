"""Starts a microVM by cloning a boot snapshot, and falls back to a cold boot if that fails."""

import asyncio
import logging
import time
from pathlib import Path

from hypervisor.backends.base import Booted, Machine, MachineSize
from hypervisor.backends.qemu.boot_snapshots import BootSnapshot
from hypervisor.backends.qemu.command_line import Accelerator
from hypervisor.backends.qemu.process import AGENT_SOCKET, Emulator, control_of
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import InterfaceKind
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import Isolation
from hypervisor.runtime.store import Runtime

logger = logging.getLogger(__name__)

WARM_UP_SECONDS = 120


class QemuBackend:
    name = "qemu"
    interface_kind: InterfaceKind = "tap"
    engine = b"/usr/bin/qemu"

    def __init__(self, accelerator: Accelerator, *, disk_mib_per_vcpu: float = 0) -> None:
        self._accelerator = accelerator
        self._emulator = Emulator(accelerator, disk_mib_per_vcpu)

    @property
    def isolation(self) -> Isolation:
        return "microvm" if self._accelerator == "kvm" else "emulated-microvm"

    async def prepare_boot(self, runtime: Runtime, size: MachineSize) -> None:
        async with asyncio.timeout(WARM_UP_SECONDS):
            await BootSnapshot(self._emulator, runtime, size).ensure(time.monotonic() + WARM_UP_SECONDS)

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        boot_snapshot = BootSnapshot(self._emulator, machine.runtime, machine.size)
        try:
            # Half of the time is reserved for the cold boot.
            async with asyncio.timeout((deadline - time.monotonic()) / 2):
                await boot_snapshot.ensure(deadline)
                return Booted(
                    await self._restore(boot_snapshot, machine, watchdog, deadline), from_boot_snapshot=True
                )
        except (HostError, OSError) as error:
            # A background boot has the lowest priority, so its slowness does not show that the snapshot is bad.
            if machine.in_background:
                raise
            logger.warning("Cold boot, as %s did not restore: %r", boot_snapshot.directory, error)

        await watchdog.destroy("failed")
        link = await self.boot_cold(machine, watchdog, deadline)
        # The cold boot worked, so the boot snapshot was at fault. The next start builds a new one.
        boot_snapshot.discard()
        return Booted(link, from_boot_snapshot=False)

    async def boot_cold(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Link:
        link = await self._emulator.launch("cold", machine, watchdog, deadline)
        with link.closed_on_failure():
            await link.greet()
        return link

    def mount_on_host(self, watchdog: Watchdog, slot: int | None) -> Path | None:
        return None

    async def reconnect(self, directory: Path) -> Link:
        link = await Link.connect(directory / AGENT_SOCKET)
        with link.closed_on_failure():
            await link.greet(midstream=True)
        return link

    async def _restore(
        self, boot_snapshot: BootSnapshot, machine: Machine, watchdog: Watchdog, deadline: float
    ) -> Link:
        link = await self._emulator.launch("clone", machine, watchdog, deadline, boot_snapshot.directory)
        with link.closed_on_failure():
            async with watchdog.abandoned_if_gone(), control_of(watchdog) as control:
                await control.transfer_state("migrate-incoming")
                await control.execute("cont")
                # The guest still has the size of the boot snapshot's placeholder disk.
                await control.execute("block_resize", device="disk", size=machine.disk.stat().st_size)
                for slot, drive in enumerate(machine.drives):
                    await control.execute("block_resize", device=f"drive{slot}", size=drive.size_bytes)
            await link.greet()
        return link
