"""A microVM's boot snapshot. Its memory is a file of its own, which all clones map."""

from pathlib import Path

from hypervisor.backends.base import Machine, MachineSize
from hypervisor.backends.boot_snapshots import BootSnapshot
from hypervisor.backends.qemu import initramfs
from hypervisor.backends.qemu.command_line import machine_options, ram_mib
from hypervisor.backends.qemu.control import control_of
from hypervisor.backends.qemu.process import Emulator
from hypervisor.machines.watchdog import Watchdog
from hypervisor.runtime.store import Runtime

_PLACEHOLDER_BYTES = 1024 * 1024


class QemuBootSnapshot(BootSnapshot):
    def __init__(self, emulator: Emulator, runtime: Runtime, size: MachineSize) -> None:
        super().__init__(runtime, size, (initramfs.digest(), machine_options(emulator.accelerator, size)))
        self._emulator = emulator

    async def boot_and_save(self, folder: Path, watchdog: Watchdog, deadline: float) -> None:
        disk = watchdog.directory / "placeholder"
        sizes = {
            folder / "memory": ram_mib(self._size) * 2**20,
            folder / "state": 0,
            disk: _PLACEHOLDER_BYTES,
        }
        for path, size_bytes in sizes.items():
            with path.open("wb") as file:
                file.truncate(size_bytes)

        machine = Machine(self._runtime, self._size, disk)
        link = await self._emulator.launch("snapshot", machine, watchdog, deadline, folder)
        try:
            await link.greet()
            await link.call("ping")
            async with control_of(watchdog) as control:
                await control.execute("stop")
                await control.transfer("migrate", with_memory=False)
        finally:
            link.close()
