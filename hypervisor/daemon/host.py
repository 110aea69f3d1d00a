"""All of one host's runs and sandboxes. Every operation can be repeated safely."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from hypervisor.backends.base import Backend, MachineSize
from hypervisor.commands.command import Command
from hypervisor.commands.history import CommandHistory
from hypervisor.daemon.images import ImageKeeper
from hypervisor.images.store import ImageMissing
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.blocked_connections import BlockedConnections
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.mirrors import Mirrors
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import (
    CommandSpec,
    HostReport,
    PauseSpec,
    RunReport,
    RunSpec,
    SnapshotReport,
    TerminalReport,
)
from hypervisor.runs.context import RunContext
from hypervisor.runs.git_requests import GitRequestQueue
from hypervisor.runs.guest import Guest
from hypervisor.runs.record import Record, load_environment
from hypervisor.runs.run import Run
from hypervisor.runs.warm_pool import WarmPool
from hypervisor.settings import Options
from hypervisor.storage.copies import copy_file
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import DISK_NAME, used_bytes
from hypervisor.storage.memory import MemoryFolder
from hypervisor.storage.store import Store

logger = logging.getLogger(__name__)

# The slowest rate at which saved memory is expected to load.
RESTORE_MIB_PER_SECOND = 50
# For this long after a run's end, a delayed request to start that run is ignored.
TOMBSTONE_SECONDS = 3600

MAX_FILE_ACCESS_BOOTS = 8
FILE_ACCESS_IDLE_SECONDS = 60
_FILE_ACCESS_SPEC: dict[str, Any] = {
    "for_file_access": True,
    "host_name": "visit",
    "vcpus": 1,
    "memory_mib": 2048,
    "disk_gib": 1,
    "may_create_disk": False,
    "lease_seconds": 1800,
    "network": {"mode": "none"},
}


class Host:
    def __init__(self, directory: HostDirectory, backend: Backend, options: Options) -> None:
        self.network = HostNetwork(
            directory.path,
            mirrors=Mirrors.model_validate(directory.choices().get("mirrors", {})),
            openings=options.openings,
            name_servers=options.name_servers,
            bandwidth_mbit=options.bandwidth_mbit,
        )
        self.store = Store(
            directory, backend=backend.name, reserve_gib=options.disk_reserve_gib, copy=self._copy
        )
        self.warm_pool = WarmPool(directory, backend, self.network, self.store)
        self.images = ImageKeeper(
            directory,
            self.store,
            self.warm_pool,
            lambda: (run for run in self._runs.values() if not run.ended),
        )
        self.git_requests = GitRequestQueue()
        self._directory = directory
        self._identity = directory.identity()
        self._backend = backend
        self._options = options
        self._runs: dict[UUID, Run] = {}
        self._histories: dict[UUID, CommandHistory] = {}
        self._tombstones: dict[UUID, float] = {}
        self.accepting = True

    async def adopt_runs(self) -> None:
        """Takes over the runs of an earlier daemon, and removes anything else that it left in the host's directory."""
        for directory in list(self._directory.runs.iterdir()):
            if record := Record.load(directory):
                # A frozen machine may have been on its way to its next run.
                directory.rename(directory.with_name(str(record.spec.id)))
                self._add_run(record).adopt()
            else:
                await _remove_orphan(directory)
        for directory in self._directory.warm.iterdir():
            await _remove_orphan(directory)
        await self.network.clear_unclaimed()

        paused = {run.spec.sandbox_id for run in self._runs.values() if run.pause}
        for sandbox_id in self._histories.keys() - paused:
            if not self._live_runs(sandbox_id):
                self._histories[sandbox_id].interrupt_all()
        # Releases up to 1.2 logged terminals here, and their output must not outlive them.
        for private in self.store.pool.sandboxes.glob("*/commands/private"):
            shutil.rmtree(private)

    def report(self) -> HostReport:
        return HostReport(
            identity=self._identity,
            isolation=self._backend.isolation,
            region=self._options.region,
            cores=len(os.sched_getaffinity(0)),
            memory_mib=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
            accepting=self.accepting,
            disk_is_low=self.store.is_low(),
            runs=[run.report() for run in self._runs.values() if _is_reported(run)],
            warm_pool_target=self.warm_pool.wanted,
            warm_pool_ready=self.warm_pool.count(),
            warm_on_demand=self.warm_pool.count_on_demand(),
            missing_images=self.images.missing(),
        )

    @property
    def is_idle(self) -> bool:
        return all(run.ended and not run.is_frozen for run in self._runs.values())

    def running(self) -> list[Run]:
        return [run for run in self._runs.values() if run.is_running]

    async def blocked_connections(self, sandbox_id: UUID) -> BlockedConnections:
        blocked = BlockedConnections.load(self.sandbox_directory(sandbox_id))
        for run in self._live_runs(sandbox_id):
            blocked.extend((await run.network.blocked_connections()).entries())
        return blocked

    async def prepare_boot(self, size: MachineSize) -> None:
        await self._backend.prepare_boot(self._directory.current_runtime(), size)

    async def start_run(self, spec: RunSpec) -> RunReport:
        """Returns once the run is running, or has failed."""
        if spec.id in self._tombstones:
            return RunReport(id=spec.id, state="ended", cause="stopped")

        if spec.id not in self._runs:
            if not all(map(self.store.images.has, filter(None, (spec.image_id, *spec.source_ids)))):
                raise ImageMissing
            if not await self._thaw(spec):
                self._begin(spec)

        run = self._runs[spec.id]
        with self.warm_pool.refill_paused():
            await (run.wait_settled() if spec.memory_from else run.wait_started())
        if run.has_started and not spec.for_file_access:
            for earlier in self._paused_runs(spec.sandbox_id):
                if earlier is not run and not run.ended:
                    self._drop(earlier)
        return run.report()

    async def pause_run(self, run_id: UUID, wanted: PauseSpec) -> RunReport:
        """Returns once the run has ended, which it may have for another cause. After an error it is still running."""
        if not (run := self._runs.get(run_id)):
            return await self.stop_run(run_id, keep_files=True)
        # A caller who disconnects must not leave the work half done.
        await asyncio.shield(run.end_in_pause(wanted))
        return run.report()

    async def give_up_pause(self, sandbox_id: UUID) -> list[TerminalReport]:
        """Ends a paused sandbox's processes, and keeps its files. Returns the terminals that have ended with them."""
        paused = self._paused_runs(sandbox_id)
        await self.store.discard_memory(self.sandbox_directory(sandbox_id))
        for run in paused:
            await run.give_up_pause()
            self._drop(run)
        if sandbox_id in self._histories and not any(run.is_running for run in self._live_runs(sandbox_id)):
            self._histories[sandbox_id].interrupt_all()
        return [terminal for run in paused for terminal in run.terminals.reports()]

    async def save_snapshot(
        self, snapshot_id: UUID, sandbox_id: UUID, *, with_memory: bool
    ) -> SnapshotReport:
        directory = self.store.pool.snapshots / str(snapshot_id)
        save_memory = partial(self._save_memory, sandbox_id, for_forks=False) if with_memory else None
        await self.store.save_snapshot(directory, sandbox_id, save_memory)

        memory = MemoryFolder.of(directory)
        return SnapshotReport(
            used_bytes=(used_bytes(directory) or 0) + memory.used_bytes(),
            memory_bytes=memory.used_bytes(),
            commands=[UUID(path.name) for path in memory.commands.glob("*")],
        )

    async def fork(self, sandbox_id: UUID, specs: Sequence[RunSpec]) -> list[RunReport]:
        """Starts each run from the same moment of the sandbox. Once one has failed, no more are started."""
        directory, reports = self.store.pool.temporary / str(specs[0].snapshot_id), []
        waiting = list(specs)

        async def start_some() -> None:
            while waiting:
                reports.append(report := await self.start_run(waiting.pop(0)))
                if report.state != "running":
                    waiting.clear()

        try:
            await self.store.save_snapshot(
                directory, sandbox_id, partial(self._save_memory, sandbox_id, for_forks=True)
            )
            # A run's time to boot begins only when it has its turn.
            await asyncio.gather(*(start_some() for _ in range(2 * len(os.sched_getaffinity(0)))))
        finally:
            await self.store.delete(directory)
        return reports

    async def renew_leases(self, seconds_of_run: dict[UUID, float]) -> None:
        for run_id, seconds in seconds_of_run.items():
            if run := self._runs.get(run_id):
                run.renew(seconds)
            # Each renewal blocks on a disk write, so let command output flow in between.
            await asyncio.sleep(0)

    async def stop_run(self, run_id: UUID, *, keep_files: bool) -> RunReport:
        if run := self._runs.get(run_id):
            await run.stop("stopped", keep_files=keep_files)
            return run.report()

        self._refuse_late_start(run_id)
        return RunReport(id=run_id, state="ended", cause="stopped")

    async def shut_down(self, *, pauses: bool) -> None:
        """With `pauses`, only a run that cannot be paused is stopped, and frozen machines stay for the next daemon."""
        self.accepting = False
        saves = asyncio.Semaphore(len(os.sched_getaffinity(0)))

        async def end(run: Run) -> None:
            if (
                pauses
                and run.has_started
                and not (run.spec.for_file_access or run.spec.environment.is_for_build)
            ):
                try:
                    async with saves:
                        await run.end_in_pause(PauseSpec(may_freeze=True))
                except HostError as error:
                    logger.warning(
                        "Run %s is stopped, as it could not be paused: %s", run.spec.id, error.message
                    )
            await run.stop("host_shutdown")
            if run.is_frozen and not pauses:
                await run.give_up_pause()

        await asyncio.gather(self.warm_pool.close(), *map(end, self._runs.values()))

    def forget_run(self, run_id: UUID) -> None:
        """Deletes an ended run's record, once the portal has settled the run. A paused run is only hidden."""
        if (run := self._runs.get(run_id)) and run.ended:
            if run.pause:
                run.settle_pause()
            else:
                self._drop(run)

    async def delete_sandbox(self, sandbox_id: UUID) -> None:
        for run in self._live_runs(sandbox_id):
            await run.stop("stopped", keep_files=False)
        await self.give_up_pause(sandbox_id)
        self.end_idle_file_access_boots()

        self._histories.pop(sandbox_id, None)
        await self.store.delete(self.sandbox_directory(sandbox_id))

    async def run_with_files(self, sandbox_id: UUID) -> Run:
        """Returns the sandbox's live run, or else starts a file-access boot, which has no network and no commands."""
        while runs := self._live_runs(sandbox_id):
            if runs[-1].report().state != "stopping":
                return runs[-1]
            await asyncio.sleep(0.05)

        directory = self.sandbox_directory(sandbox_id)
        if not (directory / DISK_NAME).exists():
            raise HostError("The sandbox has never started, so it has no files.", code="not_found")
        if (
            sum(run.spec.for_file_access and not run.ended for run in self._runs.values())
            >= MAX_FILE_ACCESS_BOOTS
        ):
            raise HostError(
                "Its host is reading several stopped sandboxes already. Try again in a minute.",
                code="rate_limited",
            )

        spec = RunSpec(
            id=uuid4(), sandbox_id=sandbox_id, environment=load_environment(directory), **_FILE_ACCESS_SPEC
        )
        await self.start_run(spec)
        return self._runs[spec.id]

    async def delete_snapshot(self, snapshot_id: UUID) -> None:
        await self.store.delete(self.store.pool.snapshots / str(snapshot_id))
        await self.warm_pool.forget(lambda origin: origin.snapshot_id == snapshot_id)

    def end_idle_file_access_boots(self) -> None:
        for run in [run for run in self._runs.values() if run.spec.for_file_access]:
            if run.ended:
                self.forget_run(run.spec.id)
            elif run.report().idle_seconds > FILE_ACCESS_IDLE_SECONDS:
                run.request_stop("stopped")

    def run(self, run_id: UUID | None) -> Run:
        if run_id is None or run_id not in self._runs:
            raise HostError("The sandbox is not running.", code="not_running")
        return self._runs[run_id]

    async def start_command(self, sandbox_id: UUID, run_id: UUID | None, spec: CommandSpec) -> Command:
        """A repeated request finds its command even if the run has ended since."""
        if run_id not in self._runs:
            with contextlib.suppress(HostError):
                return self.command(sandbox_id, spec.id)
        return await self.run(run_id).start_command(spec)

    def command(self, sandbox_id: UUID, command_id: UUID) -> Command:
        exists = self.sandbox_directory(sandbox_id).exists()
        if not exists or not (command := self._history(sandbox_id).find(command_id)):
            raise HostError("The host has no record of that command.", code="not_found")
        return command

    def _begin(self, spec: RunSpec) -> None:
        is_first = self.accepting and not self._live_runs(spec.sandbox_id)
        warm = self.warm_pool.claim(spec, self.sandbox_directory(spec.sandbox_id)) if is_first else None
        paused = self._paused_run(spec.sandbox_id) if spec.memory_from == "pause" else None
        seconds = self._options.boot_seconds + (
            spec.memory_mib / RESTORE_MIB_PER_SECOND if spec.memory_from else 0
        )
        run = self._add_run(Record(spec=spec, lease_seconds=spec.lease_seconds), warm)
        run.start(partial(self._prepare_start, spec), seconds, paused)

    async def _thaw(self, spec: RunSpec) -> bool:
        """Returns whether the run exists now, because it goes on with a frozen machine."""
        paused = self._paused_run(spec.sandbox_id) if spec.memory_from == "pause" else None
        if not (paused and paused.is_frozen and self.accepting):
            return False
        await self._end_file_access(spec.sandbox_id)
        await paused.wait_settled()
        if paused.spec.id in self._runs and paused.is_frozen and spec.id not in self._tombstones:
            self._runs[spec.id] = paused.thaw_as(spec)
            del self._runs[paused.spec.id]
        return spec.id in self._runs

    async def _prepare_start(self, spec: RunSpec) -> None:
        if not self.accepting:
            raise HostError("The host is shutting down.")
        if not spec.for_file_access:
            await self._end_file_access(spec.sandbox_id)
        if any(run.spec.id != spec.id for run in self._live_runs(spec.sandbox_id)):
            raise HostError("An earlier run of this sandbox has not ended yet. Start it again in a moment.")
        if not (spec.for_file_access or spec.memory_from == "pause"):
            await self.give_up_pause(spec.sandbox_id)

    async def _end_file_access(self, sandbox_id: UUID) -> None:
        for run in self._live_runs(sandbox_id):
            if run.spec.for_file_access:
                # The machine that reads a paused sandbox has only a copy of the disk.
                await run.stop("stopped", keep_files=not self._paused_runs(sandbox_id))

    async def _save_memory(self, sandbox_id: UUID, folder: MemoryFolder, *, for_forks: bool) -> None:
        live = [run for run in self._live_runs(sandbox_id) if not run.spec.for_file_access]
        if not (run := live[0] if live else self._paused_run(sandbox_id)):
            raise HostError("The sandbox is neither running nor paused.", code="not_running")
        await run.save_memory(folder, for_forks=for_forks)

    def _paused_runs(self, sandbox_id: UUID) -> list[Run]:
        return [run for run in self._runs.values() if run.spec.sandbox_id == sandbox_id and run.pause]

    def _paused_run(self, sandbox_id: UUID) -> Run | None:
        """Returns the run whose memory the sandbox has. A crash may have left the records of earlier ones."""
        runs, memory = (
            self._paused_runs(sandbox_id),
            MemoryFolder.of(self.sandbox_directory(sandbox_id)).load(),
        )
        return next((run for run in runs if not memory or run.spec.id == memory.spec.id), None)

    def _drop(self, run: Run) -> None:
        shutil.rmtree(run.directory, ignore_errors=True)
        self._runs.pop(run.spec.id, None)
        self._refuse_late_start(run.spec.id)

    async def _copy(self, source: Path, target: Path) -> None:
        for run in list(self._runs.values()):
            if await run.copy_if_writing(source, target):
                return
        await asyncio.to_thread(copy_file, source, target)

    def _add_run(self, record: Record, warm: Guest | None = None) -> Run:
        run_id, sandbox_id = record.spec.id, record.spec.sandbox_id
        directory = self._directory.runs / str(run_id)
        # The machine that reads a paused sandbox's files has nothing to do with that sandbox's commands.
        history = CommandHistory(directory) if record.spec.for_file_access else self._history(sandbox_id)
        context = RunContext(
            self._backend, self.store, self.sandbox_directory(sandbox_id), history, self.git_requests
        )
        if warm:
            warm.move_to(directory)
        self._runs[run_id] = Run(warm or Guest(directory, self._backend, self.network), record, context)
        return self._runs[run_id]

    def _live_runs(self, sandbox_id: UUID) -> list[Run]:
        return [run for run in self._runs.values() if run.spec.sandbox_id == sandbox_id and not run.ended]

    def sandbox_directory(self, sandbox_id: UUID) -> Path:
        return self.store.pool.sandboxes / str(sandbox_id)

    def _history(self, sandbox_id: UUID) -> CommandHistory:
        if sandbox_id not in self._histories:
            self._histories[sandbox_id] = CommandHistory(self.sandbox_directory(sandbox_id) / "commands")
        return self._histories[sandbox_id]

    def _refuse_late_start(self, run_id: UUID) -> None:
        now = time.monotonic()
        self._tombstones.setdefault(run_id, now)
        while now - self._tombstones[oldest := next(iter(self._tombstones))] > TOMBSTONE_SECONDS:
            del self._tombstones[oldest]
            if not self._tombstones:
                break


def _is_reported(run: Run) -> bool:
    return not (run.spec.for_file_access or (run.pause and run.pause.is_settled))


async def _remove_orphan(directory: Path) -> None:
    watchdog = Watchdog(directory)
    watchdog.find()
    await watchdog.destroy("failed")
    shutil.rmtree(directory)
