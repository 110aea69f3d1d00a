"""The interface of a backend. The agent handles commands, terminals and files, and the watchdog handles halting."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from hypervisor.images.store import Image
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import DisconnectedInterface, InterfaceKind, NetworkInterface
from hypervisor.protocol.messages import Isolation
from hypervisor.runtime.store import Runtime
from hypervisor.storage.disks import Drive


@dataclass(frozen=True)
class MachineSize:
    vcpus: int
    memory_mib: int

    @property
    def processes(self) -> int:
        """The limit on one command's processes and threads.

        All of a guest's commands together may have twice as many.
        """
        return min(self.memory_mib // 4, 2048)


@dataclass(frozen=True)
class Machine:
    runtime: Runtime
    size: MachineSize
    disk: Path
    # None stands for the runtime's default image.
    image: Image | None = None
    sources: Sequence[Image] = ()
    interface: NetworkInterface | DisconnectedInterface = field(default_factory=DisconnectedInterface)
    # The machine is booted only to read a stopped sandbox's files, so none of the user's code may run in it.
    for_file_access: bool = False
    # The guest sees its overlay's upper folder. As in Docker, a folder of the image can then be moved only by copying.
    for_build: bool = False
    drives: Sequence[Drive] = ()
    # Nobody is waiting for the machine, so it gets only spare processor time.
    in_background: bool = False

    @property
    def other_image(self) -> Image | None:
        """The image, unless the runtime already has its files."""
        return None if self.image == Image.default_of(self.runtime) else self.image

    @property
    def is_default_image(self) -> bool:
        return self.image is None or self.image.is_default


@dataclass(frozen=True)
class SavedState:
    """The folder that `Backend.save` filled, and what `Backend.describe` said when that machine booted."""

    folder: Path
    description: dict[str, Any]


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
        """The start of the command line of the process that executes the guest."""

    async def prepare_boot(self, runtime: Runtime, size: MachineSize) -> None:
        """Does in advance the work that would make the first boot of this size slow."""

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        """Launches the machine under `watchdog`, and returns once its agent has answered.

        The caller kills the watchdog if this fails or is cancelled.
        """

    async def boot_cold(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Link:
        """Like `boot`, but without a boot snapshot."""

    def mount_on_host(self, watchdog: Watchdog, slot: int | None) -> Path | None:
        """Returns where the host has mounted a drive, or the disk if `slot` is None.

        None if only the guest mounts it.
        """

    async def reconnect(self, directory: Path) -> Link:
        """Connects to the agent of a machine that an earlier daemon booted."""

    def describe(self, machine: Machine) -> dict[str, Any]:
        """Returns, as JSON, how the machine is made. A later release restores it with these parts, and not its own."""

    async def pause(self, watchdog: Watchdog) -> None:
        """Stops the guest's processors."""

    async def unpause(self, watchdog: Watchdog) -> None:
        """Undoes `pause`, and gives up any save. Does nothing to a guest that is running."""

    async def save(self, watchdog: Watchdog, folder: Path) -> None:
        """Writes a paused guest's memory and state into the folder. It stays paused, also if this fails."""

    async def restore(self, machine: Machine, state: SavedState, watchdog: Watchdog, deadline: float) -> Link:
        """Like `boot`, on the disks as they were at the save. The link that it returns is held."""
