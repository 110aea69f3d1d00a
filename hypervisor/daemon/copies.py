"""Copies a sandbox: to a snapshot, or to forks."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from uuid import UUID

from hypervisor.daemon.host import Host
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import RunReport, RunSpec, SnapshotReport
from hypervisor.runs.pausing import copy_memory
from hypervisor.storage.disks import used_bytes
from hypervisor.storage.memory import MemoryFolder


async def save_snapshot(
    host: Host, snapshot_id: UUID, sandbox_id: UUID, *, with_memory: bool
) -> SnapshotReport:
    directory = host.store.pool.snapshots / str(snapshot_id)
    save_memory = partial(_copy_memory, host, sandbox_id, for_forks=False) if with_memory else None
    await host.store.save_snapshot(directory, sandbox_id, save_memory)

    memory = MemoryFolder.of(directory)
    return SnapshotReport(
        used_bytes=(used_bytes(directory) or 0) + memory.used_bytes(),
        memory_bytes=memory.used_bytes(),
        commands=[UUID(path.name) for path in memory.commands.glob("*")],
    )


async def fork(host: Host, sandbox_id: UUID, specs: Sequence[RunSpec]) -> list[RunReport]:
    """Starts each run from the same moment of the sandbox. Once one has failed, no more are started."""
    directory, reports = host.store.pool.temporary / str(specs[0].snapshot_id), []
    waiting = list(specs)

    async def start_some() -> None:
        while waiting:
            reports.append(report := await host.start_run(waiting.pop(0)))
            if report.state != "running":
                waiting.clear()

    try:
        await host.store.save_snapshot(
            directory, sandbox_id, partial(_copy_memory, host, sandbox_id, for_forks=True)
        )
        # A run's time to boot begins only when it has its turn.
        await asyncio.gather(*(start_some() for _ in range(2 * len(os.sched_getaffinity(0)))))
    finally:
        await host.store.delete(directory)
    return reports


async def _copy_memory(host: Host, sandbox_id: UUID, folder: MemoryFolder, *, for_forks: bool) -> None:
    live = [run for run in host.runs.live(sandbox_id) if not run.spec.for_file_access]
    if not (run := live[0] if live else host.runs.paused(sandbox_id)):
        raise HostError("The sandbox is neither running nor paused.", code="not_running")
    await copy_memory(run, folder, for_forks=for_forks)
