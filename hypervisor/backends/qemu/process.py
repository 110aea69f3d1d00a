"""Launches one QEMU under a watchdog."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypervisor.backends.base import Machine
from hypervisor.backends.qemu.command_line import (
    Accelerator,
    Mode,
    drive_options,
    machine_options,
    process_options,
)
from hypervisor.backends.qemu.control import CONTROL_SOCKET
from hypervisor.backends.qemu.initramfs import ensure_initramfs
from hypervisor.machines.cgroups import DiskShare, Limits
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Launcher, Watchdog
from hypervisor.system import jail_process
from hypervisor.system.jail import NAMESPACES, Jail, new_uid
from hypervisor.system.unix_sockets import listen_at

# What QEMU itself needs, on top of the guest's memory and threads.
OVERHEAD_MIB = 512
OTHER_THREADS = 256

AGENT_SOCKET = "agent.sock"


@dataclass(frozen=True)
class Emulator:
    accelerator: Accelerator
    disk_mib_per_vcpu: float = 0

    def describe(self, machine: Machine) -> dict[str, Any]:
        options = machine_options(self.accelerator, machine.size)
        return {
            "accelerator": self.accelerator,
            "options": options,
            "initramfs": ensure_initramfs(machine.runtime).name,
        }

    async def launch(
        self,
        mode: Mode,
        machine: Machine,
        watchdog: Watchdog,
        deadline: float,
        boot_snapshot: Path | None = None,
        description: dict[str, Any] | None = None,
    ) -> Link:
        """Starts QEMU, and returns the link to its agent, which the caller must still greet.

        A machine that is to be restored needs the `description` of the one that was saved.
        """
        description = description or self.describe(machine)
        jail = self._jail(mode, machine, boot_snapshot, description["initramfs"])
        for path in jail.writable.values():
            os.chown(path, jail.uid, jail.uid)

        # The daemon creates QEMU's listening sockets, so that it need not wait for QEMU to create them.
        with (
            open(await machine.interface.open("tap"), "rb", buffering=0) as tap,
            listen_at(watchdog.directory / AGENT_SOCKET) as agent,
            listen_at(watchdog.directory / CONTROL_SOCKET) as control,
        ):
            inherited = {
                "agent_socket": agent.fileno(),
                "control_socket": control.fileno(),
                "tap": tap.fileno(),
            }
            size, drives = machine.size, [drive.device.fileno() for drive in machine.drives]
            for device in drives:
                # With O_DIRECT every read by the guest reaches the device's counters. QEMU requires this flag
                # to match its own cache mode.
                fcntl.fcntl(device, fcntl.F_SETFL, os.O_DIRECT)
            plan = jail.plan(
                [
                    "/usr/bin/qemu-system-x86_64",
                    *description["options"],
                    *process_options(mode, size, **inherited),
                    *drive_options(
                        drives,
                        DiskShare.of(size.vcpus, self.disk_mib_per_vcpu),
                        has_image=machine.other_image is not None,
                        sources=len(machine.sources),
                    ),
                ]
            )
            limits = Limits(
                size.vcpus,
                size.memory_mib + OVERHEAD_MIB,
                size.vcpus + OTHER_THREADS,
                machine.in_background,
            )
            watchdog.launch(
                Launcher(jail_process.__name__, plan, NAMESPACES),
                deadline=deadline,
                limits=limits,
                disks=[machine.disk],
                inherited=[*inherited.values(), *drives],
                drives=drives,
            )

        return await Link.connect(watchdog.directory / AGENT_SOCKET)

    def _jail(self, mode: Mode, machine: Machine, boot_snapshot: Path | None, initramfs: str) -> Jail:
        runtime = machine.runtime
        readable = {
            "kernel": runtime.boot / "vmlinuz",
            "initramfs": runtime.boot / initramfs,
            "image": runtime.block_file,
        }
        readable |= {f"source{number}": each.block_file for number, each in enumerate(machine.sources)}
        if image := machine.other_image:
            readable["root"] = image.block_file
        writable = {"disk": machine.disk}
        if boot_snapshot:
            files = writable if mode == "snapshot" else readable
            files |= {"memory": boot_snapshot / "memory", "state": boot_snapshot / "state"}
        return Jail(runtime.programs, new_uid(), readable, writable, kvm=self.accelerator == "kvm")
