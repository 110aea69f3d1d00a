"""All of one host's runs and sandboxes. Every operation can be repeated safely."""

import asyncio
import contextlib
import os
import shutil
import time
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
from hypervisor.protocol.messages import CommandSpec, EndCause, HostReport, RunReport, RunSpec
from hypervisor.runs.git_requests import GitRequestQueue
from hypervisor.runs.guest import Guest
from hypervisor.runs.record import Record, load_environment
from hypervisor.runs.run import Run, RunContext
from hypervisor.runs.warm_pool import WarmPool
from hypervisor.settings import Options
from hypervisor.storage.copies import copy_file
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import DISK_NAME
from hypervisor.storage.store import Store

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
            lambda: (run.spec for run in self._runs.values() if not run.ended),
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
        for directory in self._directory.runs.iterdir():
            if record := Record.load(directory):
                self._add_run(record).adopt()
            else:
                await _remove_orphan(directory)
        for directory in self._directory.warm.iterdir():
            await _remove_orphan(directory)
        await self.network.clear_unclaimed()

        for sandbox_id, history in self._histories.items():
            if not self._live_runs(sandbox_id):
                history.interrupt_all()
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
            runs=[run.report() for run in self._runs.values() if not run.spec.for_file_access],
            warm_pool_target=self.warm_pool.wanted,
            warm_pool_ready=self.warm_pool.count(),
            warm_on_demand=self.warm_pool.count_on_demand(),
            missing_images=self.images.missing(),
        )

    @property
    def is_idle(self) -> bool:
        return all(run.ended for run in self._runs.values())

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
            record = Record(spec=spec, lease_seconds=spec.lease_seconds)
            is_first = self.accepting and not self._live_runs(spec.sandbox_id)
            warm = self.warm_pool.claim(spec, self.sandbox_directory(spec.sandbox_id)) if is_first else None
            self._add_run(record, warm).start(lambda: self._prepare_start(spec), self._options.boot_seconds)

        run = self._runs[spec.id]
        with self.warm_pool.refill_paused():
            await run.wait_started()
        return run.report()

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

    async def stop_all(self, cause: EndCause) -> None:
        self.accepting = False
        await asyncio.gather(self.warm_pool.close(), *(run.stop(cause) for run in self._runs.values()))

    def forget_run(self, run_id: UUID) -> None:
        """Deletes an ended run's record, once the portal has settled the run."""
        if (run := self._runs.get(run_id)) and run.ended:
            shutil.rmtree(run.directory, ignore_errors=True)
            del self._runs[run_id]
            self._refuse_late_start(run_id)

    async def delete_sandbox(self, sandbox_id: UUID) -> None:
        for run in self._live_runs(sandbox_id):
            await run.stop("stopped", keep_files=False)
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

    async def _prepare_start(self, spec: RunSpec) -> None:
        if not self.accepting:
            raise HostError("The host is shutting down.")
        for run in self._live_runs(spec.sandbox_id):
            if run.spec.for_file_access and not spec.for_file_access:
                await run.stop("stopped")
        if any(run.spec.id != spec.id for run in self._live_runs(spec.sandbox_id)):
            raise HostError("An earlier run of this sandbox has not ended yet. Start it again in a moment.")

    async def _copy(self, source: Path, target: Path) -> None:
        for run in list(self._runs.values()):
            if await run.copy_if_writing(source, target):
                return
        await asyncio.to_thread(copy_file, source, target)

    def _add_run(self, record: Record, warm: Guest | None = None) -> Run:
        run_id, sandbox_id = record.spec.id, record.spec.sandbox_id
        context = RunContext(
            self._backend,
            self.store,
            self.sandbox_directory(sandbox_id),
            self._history(sandbox_id),
            self.git_requests,
        )
        directory = self._directory.runs / str(run_id)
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


async def _remove_orphan(directory: Path) -> None:
    watchdog = Watchdog(directory)
    watchdog.find()
    await watchdog.destroy("failed")
    shutil.rmtree(directory)
