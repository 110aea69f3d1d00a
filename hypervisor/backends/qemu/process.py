"""Launches one QEMU under a watchdog, and drives it through its control socket."""

import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qemu.qmp import EventListener, QMPClient, QMPError

from hypervisor.backends.base import Machine
from hypervisor.backends.qemu.command_line import (
    Accelerator,
    Mode,
    drive_options,
    machine_options,
    process_options,
)
from hypervisor.backends.qemu.initramfs import ensure_initramfs
from hypervisor.machines.cgroups import DiskShare, Limits
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.system.jail import Jail, new_uid
from hypervisor.system.unix_sockets import listen_at, short_address

# What QEMU itself needs, on top of the guest's memory and threads.
OVERHEAD_MIB = 512
OTHER_THREADS = 256

AGENT_SOCKET = "agent.sock"
_CONTROL_SOCKET = "control.sock"


@dataclass(frozen=True)
class Emulator:
    accelerator: Accelerator
    disk_mib_per_vcpu: float = 0

    async def launch(
        self,
        mode: Mode,
        machine: Machine,
        watchdog: Watchdog,
        deadline: float,
        boot_snapshot: Path | None = None,
    ) -> Link:
        """Starts QEMU, and returns the link to its agent. The caller must still call `greet` on the link."""
        jail = self._jail(mode, machine, boot_snapshot)
        for path in jail.writable.values():
            os.chown(path, jail.uid, jail.uid)

        # The daemon creates QEMU's listening sockets, so that it need not wait for QEMU to create them.
        with (
            open(await machine.interface.open("tap"), "rb", buffering=0) as tap,
            listen_at(watchdog.directory / AGENT_SOCKET) as agent,
            listen_at(watchdog.directory / _CONTROL_SOCKET) as control,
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
            argv = jail.wrap(
                [
                    "/usr/bin/qemu-system-x86_64",
                    *machine_options(self.accelerator, size),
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
                argv,
                deadline=deadline,
                limits=limits,
                disks=[machine.disk],
                inherited=[*inherited.values(), *drives],
                drives=drives,
            )

        return await Link.connect(watchdog.directory / AGENT_SOCKET)

    def _jail(self, mode: Mode, machine: Machine, boot_snapshot: Path | None) -> Jail:
        runtime = machine.runtime
        readable = {
            "kernel": runtime.boot / "vmlinuz",
            "initramfs": ensure_initramfs(runtime),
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


class Control:
    def __init__(self, client: QMPClient) -> None:
        self._client = client

    async def execute(self, command: str, **arguments: Any) -> None:
        await self._client.execute(command, arguments)

    async def transfer_state(self, command: str) -> None:
        """Saves or loads the machine's state, except for its memory, which is in a separate file."""
        wanted = [{"capability": name, "state": True} for name in ("x-ignore-shared", "events")]
        await self.execute("migrate-set-capabilities", capabilities=wanted)

        events = EventListener("MIGRATION")
        with self._client.listen(events):
            await self.execute(command, uri="file:/vm/state")
            async for event in events:
                match event["data"]:
                    case {"status": "completed"}:
                        return
                    case {"status": "failed"}:
                        raise HostError("QEMU could not transfer the boot snapshot's state.")


@asynccontextmanager
async def control_of(watchdog: Watchdog) -> AsyncIterator[Control]:
    client = QMPClient()
    try:
        with short_address(watchdog.directory / _CONTROL_SOCKET) as address:
            await client.connect(address)
        yield Control(client)
    except QMPError as error:
        raise HostError(f"QEMU failed: {error}") from error
    finally:
        with suppress(QMPError, EOFError, OSError):
            await client.disconnect()
