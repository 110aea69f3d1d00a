"""Pauses a run, thaws one that is frozen in place, and copies a run's memory for other sandboxes."""

import asyncio
import time

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import PauseSpec, RunSpec
from hypervisor.runs.record import Pause, Record
from hypervisor.runs.run import Run
from hypervisor.runs.saving import save_machine, saving
from hypervisor.storage.memory import MemoryFolder, SavedMemory
from hypervisor.system.records import flush_folders


async def pause(run: Run, wanted: PauseSpec) -> None:
    """Returns once the run has ended, which it may have for another cause. After an error it is still running."""
    asked_at = time.monotonic()
    await run.wait_settled()
    async with run.copying:
        if run.report().state == "running":
            if run.idle_seconds() < wanted.idle_seconds:
                raise HostError("It is in use again.", code="conflict")
            async with saving(run):
                await _save_and_end(run, asked_at, may_freeze=wanted.may_freeze)
    await run.wait_ended()


def thaw(frozen: Run, spec: RunSpec) -> Run:
    """Makes a new run of a frozen machine. The record changes first, so any daemon can finish this."""
    record = Record(
        spec=spec,
        lease_seconds=spec.lease_seconds,
        ready_at=time.monotonic(),
        traffic_before=frozen.guest.watchdog.drive_traffic(),
        parts=frozen.record.parts,
        is_interrupted=True,
    )
    record.save(frozen.directory, durable=True)
    frozen.guest.move_to(frozen.directory.with_name(str(spec.id)))

    run = Run(frozen.guest, record, frozen.context)
    run.start_thawed(frozen)
    return run


async def give_up(paused: Run) -> None:
    """Ends the processes of a paused run for good."""
    await paused.wait_ended()
    paused.sessions.end_paused()
    await paused.remove_machine()


async def copy_memory(run: Run, folder: MemoryFolder, *, for_forks: bool) -> None:
    """Fills the folder from a running or a paused run, and changes nothing for that run.

    A terminal is one person's, so only a fork, which has the same access rules, lists it.
    """
    await run.wait_settled()
    async with run.copying:
        if run.pause:
            memory = await _copy_of_pause(run, folder)
            run.sessions.copy_to(folder, with_terminals=for_forks)
        elif run.report().state == "running":
            async with saving(run):
                memory = await save_machine(run, folder, may_freeze=False)
                run.sessions.copy_to(folder, with_terminals=for_forks)
        else:
            raise HostError("The sandbox is not running.", code="not_running")
    await asyncio.to_thread(folder.commit, memory, durable=not for_forks)


async def _save_and_end(run: Run, at: float, *, may_freeze: bool) -> None:
    run.context.store.discard_memory(run.sandbox_directory)
    memory = await save_machine(run, folder := run.context.memory, may_freeze=may_freeze)
    await asyncio.to_thread(run.disks.mark_drives, memory.id)
    await asyncio.to_thread(folder.commit, memory)
    run.sessions.stop_clocks()
    # After a power cut, the logs must reach as far as the saved agent believes that they do.
    await asyncio.to_thread(flush_folders, run.sessions.folders())
    run.end_in(Pause(at=at, memory_bytes=folder.used_bytes(), frozen_because=memory.frozen_because))

    run.sessions.held_link = link = run.guest.link
    if link and not memory.frozen_because:
        link.disconnect()
        run.guest.link = None


async def _copy_of_pause(run: Run, folder: MemoryFolder) -> SavedMemory:
    if not (memory := await asyncio.to_thread(run.context.memory.copy_to, folder)):
        raise HostError("Its saved memory is missing, or it has just been resumed.", code="cannot_save")
    if memory.frozen_because:
        raise HostError(memory.frozen_because, code="cannot_save")
    return memory
