"""What a backend must do. Commands, terminals and files belong to the agent, and halting to the watchdog."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hypervisor.images.store import Image
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import DisconnectedInterface, InterfaceKind, NetworkInterface
from hypervisor.protocol.messages import Isolation
from hypervisor.storage.disks import Drive


@dataclass(frozen=True)
class MachineSize:
    vcpus: int
    memory_mib: int

    @property
    def processes(self) -> int:
        """How many processes and threads one command may have. All of a guest's together may have twice that."""
        return min(self.memory_mib // 4, 2048)


@dataclass(frozen=True)
class Machine:
    image: Image
    size: MachineSize
    disk: Path
    interface: NetworkInterface | DisconnectedInterface = field(default_factory=DisconnectedInterface)
    # Nothing of the user's may run in it.
    for_file_access: bool = False
    drives: Sequence[Drive] = ()
    # Nobody is waiting for it, so it gets only the processor time that is left over.
    in_background: bool = False


@dataclass(frozen=True)
class Booted:
    link: Link
    from_boot_snapshot: bool


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def isolation(self) -> Isolation: ...

    @property
    def interface_kind(self) -> InterfaceKind: ...

    @property
    def engine(self) -> bytes:
        """How the command line begins of the one process that runs a machine."""

    async def prepare_boot(self, image: Image, size: MachineSize) -> None:
        """Does ahead of time whatever would make the first boot of this shape slow."""

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        """Launches the machine under `watchdog`, and returns once its agent has answered.

        The caller kills the watchdog if this fails or is cancelled.
        """

    async def boot_cold(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Link:
        """The same, using nothing that was prepared."""

    def mount_on_host(self, watchdog: Watchdog, slot: int | None) -> Path | None:
        """Where the host has that drive mounted, or without a slot the disk. None if only the guest has."""

    async def reconnect(self, directory: Path) -> Link:
        """Reaches the agent of a machine that an earlier daemon booted."""
