"""Saves the memory of a run's machine, together with its disks."""

import asyncio
import logging
import shutil
from typing import Any

from hypervisor.machines.link import printable
from hypervisor.protocol.errors import HostError
from hypervisor.runs.context import RunContext
from hypervisor.runs.guest import Guest
from hypervisor.runs.mounted_disks import Disks
from hypervisor.runs.record import Record
from hypervisor.storage.memory import MemoryFolder, SavedMemory

logger = logging.getLogger(__name__)

# A socket may stay bound to any address that its machine has had. The first and the latest ones are kept.
_FIRST_ADDRESSES, _LATEST_ADDRESSES = 8, 56


async def save_machine(
    record: Record, guest: Guest, disks: Disks, context: RunContext, folder: MemoryFolder, *, may_freeze: bool
) -> SavedMemory:
    """Leaves the guest paused, also after an error, and the folder for the caller to commit."""
    interface = guest.network.interface
    assert record.parts
    assert interface
    folder.state.mkdir(parents=True)
    # The sandbox's own user reads this at a restore. The folders around it are closed to everyone.
    folder.state.chmod(0o755)

    told = await guest.hold()
    if failure := await _write_state(guest, context, folder, told):
        if not may_freeze:
            raise HostError(failure, code="cannot_save")
        await asyncio.to_thread(shutil.rmtree, folder.state)
    await asyncio.to_thread(disks.copy_all_to, folder)
    await disks.confirm_writes()

    addresses = [*interface.former_addresses, interface.guest_settings["address"]]
    del addresses[_FIRST_ADDRESSES:-_LATEST_ADDRESSES]
    return SavedMemory(
        spec=record.spec,
        parts=record.parts,
        addresses=addresses,
        resolved_names=interface.resolved_names,
        frozen_because=failure,
    )


async def _write_state(guest: Guest, context: RunContext, folder: MemoryFolder, told: dict[str, Any]) -> str:
    """Returns why the state could not be written, if it could not."""
    assert guest.watchdog.cgroup
    if not context.store.has_room_for(guest.watchdog.cgroup.memory_bytes()):
        return "Its host is too short of disk space to save its memory."
    try:
        await context.backend.save(guest.watchdog, folder.state)
    except HostError as error:
        if not guest.watchdog.alive:
            raise
        match told:
            case {"obstacle": {"pid": 1}}:
                return "An upload has not finished, and gVisor cannot save its temporary file."
            case {"obstacle": {"pid": int(pid), "name": name, "path": path}}:
                culprit = f"{printable(name)[:20]} (process {pid % 2**32})"
                return f"{culprit} still uses the deleted file {printable(path)[:200]}, and gVisor cannot save that."
        logger.warning("The machine in %s could not be saved: %s", guest.directory, error.message)
        return f"Its memory could not be saved. {printable(error.message)[:300]}"
    return ""
