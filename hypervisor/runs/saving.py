"""Saves the memory of a run's machine, together with its disks."""

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import AsyncIterator
from typing import Any

from hypervisor.machines.link import printable
from hypervisor.protocol.errors import HostError
from hypervisor.runs.run import Run
from hypervisor.storage.memory import MemoryFolder, SavedMemory

logger = logging.getLogger(__name__)

# A save is not cut short by the end of the lease, since the portal does not renew that during a pause.
SAVE_SECONDS = 1800
# A socket may stay bound to any address that its machine has had. The first and the latest ones are kept.
_FIRST_ADDRESSES, _LATEST_ADDRESSES = 8, 56


@contextlib.asynccontextmanager
async def saving(run: Run) -> AsyncIterator[None]:
    """Wraps a save. Unless that ends the run, the guest carries on afterwards, whatever has happened."""
    run.record.is_interrupted = True
    try:
        run.record.save(run.directory)
        run.guest.watchdog.extend_at_least(time.monotonic() + SAVE_SECONDS)
        yield
    except OSError as error:
        raise HostError(f"Its host could not save it: {error.strerror}.") from error
    finally:
        if not run.pause:
            # So an idle pause that has failed is not tried again at once.
            run.activity.keep_awake()
            with contextlib.suppress(HostError, OSError):
                await run.guest.unpause()
                await run.carry_on()


async def save_machine(run: Run, folder: MemoryFolder, *, may_freeze: bool) -> SavedMemory:
    """Runs within `saving`, and leaves the folder for the caller to commit."""
    record, guest, disks = run.record, run.guest, run.disks
    interface = guest.network.interface
    assert record.parts
    assert interface
    folder.state.mkdir(parents=True)

    told = await guest.hold()
    if failure := await _write_state(run, folder, told):
        if not may_freeze:
            raise HostError(failure, code="cannot_save")
        await asyncio.to_thread(shutil.rmtree, folder.state)
    await asyncio.to_thread(disks.copy_all_to, folder)
    await disks.confirm_writes()
    # The saved agent might otherwise halt as soon as it is restored.
    if run.report().state != "running":
        raise HostError("The sandbox stopped before this was done.", code="not_running")

    addresses = [*interface.former_addresses, interface.guest_settings["address"]]
    del addresses[_FIRST_ADDRESSES:-_LATEST_ADDRESSES]
    return SavedMemory(
        spec=record.spec,
        parts=record.parts,
        addresses=addresses,
        resolved_names=interface.resolved_names,
        frozen_because=failure,
    )


async def _write_state(run: Run, folder: MemoryFolder, told: dict[str, Any]) -> str:
    """Returns why the state could not be written, if it could not."""
    guest, context = run.guest, run.context
    assert guest.watchdog.cgroup
    try:
        with context.store.reserving(guest.watchdog.cgroup.memory_bytes()) as has_room:
            if not has_room:
                return "Its host is too short of disk space to save its memory."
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
