"""gVisor's boot snapshot: a checkpoint of the agent, which has not yet looked at the disk or the image."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from hypervisor.backends.base import Machine
from hypervisor.backends.boot_snapshots import BootSnapshot
from hypervisor.backends.gvisor import process
from hypervisor.machines.watchdog import Watchdog
from hypervisor.storage.disks import create_disk


class GvisorBootSnapshot(BootSnapshot):
    """It suits every machine with the same description, whatever its disk and its image hold."""

    def __init__(self, machine: Machine, description: dict[str, Any]) -> None:
        runsc = (machine.runtime.directory / description["runsc"]).stat()
        super().__init__(machine.runtime, machine.size, (description, runsc.st_size, runsc.st_mtime_ns))
        self._machine, self._description = machine, description

    async def boot_and_save(self, folder: Path, watchdog: Watchdog, deadline: float) -> None:
        """Workspaces share the boot snapshot, so the runtime's files stand in for any other image."""
        runtime, image = self._runtime, self._machine.other_image
        disk = await asyncio.to_thread(
            create_disk, watchdog.directory, size_gib=1, backend="gvisor", image_id=runtime.id
        )
        stand_in = image and replace(image, tree=runtime.tree, block_file=folder)
        machine = Machine(runtime, self._size, disk.path, stand_in)

        link = await process.launch(machine, self._description, watchdog, deadline)
        try:
            await link.greet()
            await link.call("ping")
            await process.checkpoint(watchdog, folder)
        finally:
            link.close()
