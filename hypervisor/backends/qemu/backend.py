"""Starts a microVM by cloning a boot snapshot, and falls back to a cold boot if that fails."""

import asyncio
import time
from pathlib import Path
from typing import Any

from hypervisor.backends.base import Booted, Machine, MachineSize, SavedState
from hypervisor.backends.boot_snapshots import BUILD_SECONDS, clone_or_boot
from hypervisor.backends.qemu.boot_snapshots import QemuBootSnapshot
from hypervisor.backends.qemu.command_line import Accelerator
from hypervisor.backends.qemu.control import control_of
from hypervisor.backends.qemu.process import AGENT_SOCKET, Emulator
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import InterfaceKind
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import Isolation
from hypervisor.runtime.store import Runtime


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
        async with asyncio.timeout(BUILD_SECONDS):
            await QemuBootSnapshot(self._emulator, runtime, size).ensure(time.monotonic() + BUILD_SECONDS)

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        boot_snapshot = QemuBootSnapshot(self._emulator, machine.runtime, machine.size)
        return await clone_or_boot(
            boot_snapshot,
            machine,
            watchdog,
            deadline,
            clone=lambda: self._clone(boot_snapshot, machine, watchdog, deadline),
            boot_cold=lambda: self.boot_cold(machine, watchdog, deadline),
        )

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

    def describe(self, machine: Machine) -> dict[str, Any]:
        return self._emulator.describe(machine)

    async def pause(self, watchdog: Watchdog) -> None:
        async with control_of(watchdog) as control:
            await control.execute("stop")

    async def unpause(self, watchdog: Watchdog) -> None:
        async with control_of(watchdog) as control:
            await control.give_up_transfer()
            await control.execute("cont")

    async def save(self, watchdog: Watchdog, folder: Path) -> None:
        async with control_of(watchdog) as control:
            await control.save_to(folder / "state")

    async def restore(self, machine: Machine, state: SavedState, watchdog: Watchdog, deadline: float) -> Link:
        if state.description["accelerator"] != self._accelerator:
            raise HostError("Its host has changed between emulation and KVM.")

        link = await self._emulator.launch(
            "restore", machine, watchdog, deadline, description=state.description
        )
        with link.closed_on_failure():
            async with watchdog.abandoned_if_gone(), control_of(watchdog) as control:
                await control.load_from(state.folder / "state")
                await control.execute("cont")
            await link.hold()
        return link

    async def _clone(
        self, boot_snapshot: QemuBootSnapshot, machine: Machine, watchdog: Watchdog, deadline: float
    ) -> Link:
        link = await self._emulator.launch("clone", machine, watchdog, deadline, boot_snapshot.directory)
        with link.closed_on_failure():
            async with watchdog.abandoned_if_gone(), control_of(watchdog) as control:
                await control.transfer("migrate-incoming", with_memory=False)
                await control.execute("cont")
                # The guest still has the size of the boot snapshot's placeholder disk.
                await control.execute("block_resize", device="disk", size=machine.disk.stat().st_size)
                for slot, drive in enumerate(machine.drives):
                    await control.execute("block_resize", device=f"drive{slot}", size=drive.size_bytes)
            await link.greet()
        return link
