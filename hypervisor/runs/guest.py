"""One machine and its resources on the host: a folder, a watchdog, a network interface and the link to its agent."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from hypervisor.agent.frames import VERSION, WINDOW
from hypervisor.backends.base import Backend, Machine, SavedState
from hypervisor.machines.cgroups import ORDINARY_WEIGHT
from hypervisor.machines.link import CALL_SECONDS, GuestSilent, Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.host_network import HostNetwork
from hypervisor.protocol.messages import GIT_PORT, CommandSpec, EndCause, NetworkPolicy, RunSpec
from hypervisor.runs.network_attachment import NetworkAttachment
from hypervisor.storage.memory import MachineParts, SavedMemory
from hypervisor.system.processor import processor_features

# A boot that is stuck, or is building a boot snapshot, delays the next boot by no more than this.
BOOT_SLOT_SECONDS = 2

_boot_slots = asyncio.Semaphore(len(os.sched_getaffinity(0)))


class Guest:
    def __init__(self, directory: Path, backend: Backend, host_network: HostNetwork) -> None:
        self.watchdog = Watchdog(directory)
        self.network = NetworkAttachment(directory, host_network)
        self.link: Link | None = None
        self.from_boot_snapshot = False
        self.parts: MachineParts | None = None
        self._backend = backend

    @property
    def directory(self) -> Path:
        return self.watchdog.directory

    def move_to(self, directory: Path) -> None:
        """Renames the machine's folder. Its processes have the folder as their working directory, so they follow."""
        self.directory.rename(directory)
        self.watchdog.directory = self.network.directory = directory

    async def boot(
        self, machine: Machine, policy: NetworkPolicy, deadline: float, spec: RunSpec | None
    ) -> None:
        """Boots the machine. With no spec, this boots an unassigned machine for the warm pool."""
        machine = replace(machine, interface=await self.network.attach(policy))
        self.parts = MachineParts(
            runtime_id=machine.runtime.id,
            agent_protocol=VERSION,
            processor_features=sorted(processor_features()),
            description=self._backend.describe(machine),
        )
        async with contextlib.nullcontext() if machine.in_background else _boot_slot():
            booted = await self._backend.boot(machine, self.watchdog, deadline)
        self.link, self.from_boot_snapshot = booted.link, booted.from_boot_snapshot

        # A clone has the boot snapshot's clock, random state and names until this call replaces them.
        await self.link.call(
            "wake",
            time=time.time(),
            entropy=os.urandom(64).hex(),
            sandbox=spec and _for_agent(spec),
            for_file_access=machine.for_file_access,
            for_build=machine.for_build,
            is_default_image=machine.is_default_image,
            has_other_image=machine.other_image is not None,
            sources=len(machine.sources),
            disk_bytes=machine.disk.stat().st_size,
            drives=[
                {"path": d.path, "size_bytes": d.size_bytes, "read_only": d.read_only} for d in machine.drives
            ],
            vcpus=machine.size.vcpus,
            git_port=GIT_PORT,
            processes=machine.size.processes,
            **self.network.guest_settings(),
        )

    async def restore(
        self, machine: Machine, policy: NetworkPolicy, deadline: float, memory: SavedMemory, state: Path
    ) -> None:
        """Restores the machine, and leaves its link held."""
        machine = replace(machine, interface=await self.network.attach(policy))
        await self.network.take_after(memory)
        self.parts = memory.parts
        async with _boot_slot():
            saved = SavedState(state, memory.parts.description)
            self.link = await self._backend.restore(machine, saved, self.watchdog, deadline)

    async def hold(self) -> dict[str, Any]:
        """Flushes the disks, and pauses the guest with nothing on its way. Returns what the agent says of itself."""
        assert self.link
        answer = await self.link.call("prepare_save")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self.link.hold()
        except TimeoutError:
            raise GuestSilent from None
        await self._backend.pause(self.watchdog)
        return answer

    async def unpause(self) -> None:
        self._send_to_engine(signal.SIGCONT)
        await self._backend.unpause(self.watchdog)

    async def carry_on(
        self,
        restored: RunSpec | None = None,
        *,
        detaches: bool = False,
        inherited: dict[UUID, UUID] | None = None,
    ) -> None:
        """Follows `hold`, or a restore for the run `restored`.

        With `detaches`, the agent's streams have lost their readers. `inherited` has the new and the old id of each
        stream that a copy of a machine keeps.
        """
        assert self.link
        self.link.release()
        await self.link.call(
            "carry_on",
            time=time.time(),
            entropy=os.urandom(64).hex(),
            interface=restored and self.network.guest_settings()["interface"],
            sandbox=restored and _for_agent(restored),
            detaches=detaches,
            inherited=None if inherited is None else {old.hex: new.hex for new, old in inherited.items()},
        )

    async def warm_up(self, argv: Sequence[str]) -> None:
        """Runs a throwaway command, so that the code which a first command needs is already loaded or translated."""
        assert self.link
        spec = CommandSpec(id=uuid4(), argv=list(argv), cwd="/")
        await self.link.call(**spec.for_agent(), id=spec.id.hex, offset=0, window=WINDOW, grace_seconds=0)

    def suspend(self) -> None:
        """Stops the machine's process until `assign` or `unpause`, as even an idle one keeps waking the processor."""
        self._send_to_engine(signal.SIGSTOP)

    async def assign(self, spec: RunSpec, deadline: float) -> None:
        """Resumes a machine from the warm pool, and gives it this run's lease, network policy and identity."""
        assert self.link
        self.watchdog.extend(deadline)
        if cgroup := self.watchdog.cgroup:
            cgroup.set_weight(ORDINARY_WEIGHT)
        self._send_to_engine(signal.SIGCONT)
        await self.network.enforce(spec.network)
        await self.link.call("assign", time=time.time(), sandbox=_for_agent(spec))

    async def reconnect(self) -> None:
        self.link = await self._backend.reconnect(self.directory)

    async def destroy(self, cause: EndCause) -> None:
        """Kills the machine. Its network interface stays, so that its blocked connections can still be read."""
        await self.watchdog.destroy(cause)
        if self.link:
            await self.link.finish()
            self.link = None

    def _send_to_engine(self, number: int) -> None:
        if cgroup := self.watchdog.cgroup:
            cgroup.send_signal(number, named=self._backend.engine)


@contextlib.asynccontextmanager
async def _boot_slot() -> AsyncIterator[None]:
    """Allows one boot per core at a time. With more at once, every boot finishes later."""
    await _boot_slots.acquire()
    overdue = asyncio.create_task(asyncio.sleep(BOOT_SLOT_SECONDS))
    overdue.add_done_callback(lambda _: _boot_slots.release())
    try:
        yield
    finally:
        overdue.cancel()


def _for_agent(spec: RunSpec) -> dict[str, object]:
    identity = {"host_name": spec.host_name, "machine_id": spec.sandbox_id.hex}
    return {
        "identity": None if spec.for_file_access else identity,
        "environment": spec.environment.model_dump(),
    }
