"""All of one host's runs and sandboxes. Every operation can be repeated safely."""

import asyncio
import contextlib
import logging
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from hypervisor.backends.base import Backend, MachineSize
from hypervisor.commands.command import Command
from hypervisor.commands.history import CommandHistory
from hypervisor.daemon.images import ImageKeeper
from hypervisor.egress.uses import UseLogs
from hypervisor.images.store import ImageMissing
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.blocked_connections import BlockedConnections
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.mirrors import Mirrors
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import (
    RESTORE_MIB_PER_SECOND,
    CommandSpec,
    HostReport,
    PauseSpec,
    RunReport,
    RunSpec,
    Secrets,
    TerminalReport,
)
from hypervisor.runs import pausing
from hypervisor.runs.context import RunContext
from hypervisor.runs.git_requests import GitRequestQueue
from hypervisor.runs.guest import Guest
from hypervisor.runs.record import Record, load_environment
from hypervisor.runs.run import Run
from hypervisor.runs.table import RunTable
from hypervisor.runs.warm_pool import WarmPool
from hypervisor.settings import Options
from hypervisor.storage.copies import copy_file
from hypervisor.storage.directory import HostDirectory
from hypervisor.storage.disks import DISK_NAME
from hypervisor.storage.store import Store

logger = logging.getLogger(__name__)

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
            outbound_proxy=options.outbound_proxy,
        )
        self.secret_uses = UseLogs(directory.path)
        self.store = Store(
            directory, backend=backend.name, reserve_gib=options.disk_reserve_gib, copy=self._copy
        )
        self.runs = RunTable()
        self.warm_pool = WarmPool(directory, backend, self.network, self.store)
        self.images = ImageKeeper(
            directory,
            self.store,
            self.warm_pool,
            lambda: (run for run in self.runs if not run.ended),
        )
        self.git_requests = GitRequestQueue()
        self._directory = directory
        self._identity = directory.identity()
        self._package_hosts = directory.choices().get("package_hosts", {})
        self._backend = backend
        self._options = options
        self._histories: dict[UUID, CommandHistory] = {}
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
        await self.tend_proxies(every_one=True)

        paused = {run.spec.sandbox_id for run in self.runs if run.pause}
        for sandbox_id in self._histories.keys() - paused:
            if not self.runs.live(sandbox_id):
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
            runs=[run.report() for run in self.runs if _is_reported(run)],
            warm_pool_target=self.warm_pool.wanted,
            warm_pool_ready=self.warm_pool.count(),
            warm_on_demand=self.warm_pool.count_on_demand(),
            missing_images=self.images.missing(),
            secret_uses=self.secret_uses.unsettled(),
            package_hosts=self._package_hosts,
        )

    @property
    def is_idle(self) -> bool:
        return all(run.ended and not run.is_frozen for run in self.runs)

    def running(self) -> list[Run]:
        return [run for run in self.runs if run.is_running]

    async def blocked_connections(self, sandbox_id: UUID) -> BlockedConnections:
        blocked = BlockedConnections.load(self.sandbox_directory(sandbox_id))
        for run in self.runs.live(sandbox_id):
            blocked.extend((await run.network.blocked_connections()).entries())
        return blocked

    async def tend_proxies(self, *, every_one: bool = False) -> None:
        """Replaces the egress proxies that have died. With `every_one`, all get the host's present settings."""
        for run in list(self.runs):
            if run.has_started and not run.ended and (every_one or run.network.lacks_proxy):
                try:
                    await run.network.enforce()
                except (HostError, OSError) as error:
                    logger.error("Run %s has no egress proxy: %s", run.spec.id, error)

    async def prepare_boot(self, size: MachineSize) -> None:
        await self._backend.prepare_boot(self._directory.current_runtime(), size)

    async def start_run(self, spec: RunSpec) -> RunReport:
        """Returns once the run is running, or has failed."""
        if self.runs.is_refused(spec.id):
            return RunReport(id=spec.id, state="ended", cause="stopped")

        # The spec is written to disk, and is kept through a pause.
        secrets, spec = spec.secrets, spec.model_copy(update={"secrets": Secrets()})
        if spec.id not in self.runs:
            if not all(map(self.store.images.has, filter(None, (spec.image_id, *spec.source_ids)))):
                raise ImageMissing
            if not await self._thaw(spec, secrets):
                self._begin(spec, secrets)

        run = self.run(spec.id)
        with self.warm_pool.refill_paused():
            await (run.wait_settled() if spec.memory_from else run.wait_started())
        if run.has_started and not spec.for_file_access:
            await run.trust_proxy()
            for earlier in self.runs.all_paused(spec.sandbox_id):
                if earlier is not run and not run.ended:
                    # A frozen machine that has died still has its cgroup and its network interface.
                    await earlier.guest.destroy("failed")
                    await earlier.network.detach()
                    self.runs.drop(earlier)
        return run.report()

    async def pause_run(self, run_id: UUID, wanted: PauseSpec) -> RunReport:
        """Returns once the run has ended, which it may have for another cause. After an error it is still running."""
        if not (run := self.runs.get(run_id)):
            return await self.stop_run(run_id, keep_files=True)
        # A caller who disconnects must not leave the work half done.
        await asyncio.shield(pausing.pause(run, wanted))
        return run.report()

    async def give_up_pause(self, sandbox_id: UUID, run_id: UUID | None = None) -> list[TerminalReport]:
        """Ends a paused sandbox's processes, and keeps its files. Returns the terminals that have ended with them.

        With `run_id`, a request that arrives late cannot affect a later run or pause.
        """
        directory, paused = self.sandbox_directory(sandbox_id), self.runs.all_paused(sandbox_id)
        is_running = any(not (run.spec.for_file_access or run.pause) for run in self.runs.live(sandbox_id))
        if run_id and (is_running or (paused and run_id not in [run.spec.id for run in paused])):
            return []

        self.store.discard_memory(directory)
        for run in paused:
            await pausing.give_up(run)
            self.runs.drop(run)
        return [terminal for run in paused for terminal in run.terminals.reports()]

    async def renew_leases(self, seconds_of_run: dict[UUID, float]) -> None:
        for run_id, seconds in seconds_of_run.items():
            if run := self.runs.get(run_id):
                run.renew(seconds)
            # Each renewal blocks on a disk write, so let command output flow in between.
            await asyncio.sleep(0)

    async def stop_run(self, run_id: UUID, *, keep_files: bool) -> RunReport:
        if run := self.runs.get(run_id):
            await run.stop("stopped", keep_files=keep_files)
            return run.report()

        self.runs.refuse_late_start(run_id)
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
                        await pausing.pause(run, PauseSpec(may_freeze=True))
                except HostError as error:
                    logger.warning(
                        "Run %s is stopped, as it could not be paused: %s", run.spec.id, error.message
                    )
            await run.stop("host_shutdown")
            if run.is_frozen and not pauses:
                await pausing.give_up(run)

        await asyncio.gather(self.warm_pool.close(), *map(end, self.runs))

    def forget_run(self, run_id: UUID) -> None:
        """Deletes an ended run's record, once the portal has settled the run. A paused run is only hidden."""
        if (run := self.runs.get(run_id)) and run.ended:
            if run.pause:
                run.settle_pause()
            else:
                self.runs.drop(run)

    async def delete_sandbox(self, sandbox_id: UUID) -> None:
        for run in self.runs.live(sandbox_id):
            await run.stop("stopped", keep_files=False)
        await self.give_up_pause(sandbox_id)
        self.end_idle_file_access_boots()

        self._histories.pop(sandbox_id, None)
        await self.store.delete(self.sandbox_directory(sandbox_id))

    async def run_with_files(self, sandbox_id: UUID) -> Run:
        """Returns the sandbox's live run, or else starts a file-access boot, which has no network and no commands."""
        while runs := self.runs.live(sandbox_id):
            if runs[-1].report().state != "stopping":
                return runs[-1]
            await asyncio.sleep(0.05)

        directory = self.sandbox_directory(sandbox_id)
        if not (directory / DISK_NAME).exists():
            raise HostError("The sandbox has never started, so it has no files.", code="not_found")
        if sum(run.spec.for_file_access and not run.ended for run in self.runs) >= MAX_FILE_ACCESS_BOOTS:
            raise HostError(
                "Its host is reading several stopped sandboxes already. Try again in a minute.",
                code="rate_limited",
            )

        spec = RunSpec(
            id=uuid4(), sandbox_id=sandbox_id, environment=load_environment(directory), **_FILE_ACCESS_SPEC
        )
        await self.start_run(spec)
        return self.run(spec.id)

    async def delete_snapshot(self, snapshot_id: UUID) -> None:
        await self.store.delete(self.store.pool.snapshots / str(snapshot_id))
        await self.warm_pool.forget(lambda origin: origin.snapshot_id == snapshot_id)

    def end_idle_file_access_boots(self) -> None:
        for run in [run for run in self.runs if run.spec.for_file_access]:
            if run.ended:
                self.forget_run(run.spec.id)
            elif run.report().idle_seconds > FILE_ACCESS_IDLE_SECONDS:
                run.request_stop("stopped")

    def run(self, run_id: UUID | None) -> Run:
        if not (run := self.runs.get(run_id)):
            raise HostError("The sandbox is not running.", code="not_running")
        return run

    def run_with_terminals(self, sandbox_id: UUID) -> Run:
        """A request may wait out a restart of the daemon and a resume, so it cannot say which run it means."""
        if not (run := self.runs.with_terminals(sandbox_id)):
            raise HostError("The sandbox is not running.", code="not_running")
        return run

    async def start_command(self, sandbox_id: UUID, run_id: UUID | None, spec: CommandSpec) -> Command:
        """A repeated request finds its command even if the run has ended since."""
        if run_id not in self.runs:
            with contextlib.suppress(HostError):
                return self.command(sandbox_id, spec.id)
        return await self.run(run_id).start_command(spec)

    def command(self, sandbox_id: UUID, command_id: UUID) -> Command:
        exists = self.sandbox_directory(sandbox_id).exists()
        if not exists or not (command := self._history(sandbox_id).find(command_id)):
            raise HostError("The host has no record of that command.", code="not_found")
        return command

    def _begin(self, spec: RunSpec, secrets: Secrets) -> None:
        is_first = self.accepting and not self.runs.live(spec.sandbox_id)
        warm = self.warm_pool.claim(spec, self.sandbox_directory(spec.sandbox_id)) if is_first else None
        paused = self.runs.paused(spec.sandbox_id) if spec.memory_from == "pause" else None
        seconds = self._options.boot_seconds + (
            spec.memory_mib / RESTORE_MIB_PER_SECOND if spec.memory_from else 0
        )
        run = self._add_run(Record(spec=spec, lease_seconds=spec.lease_seconds), warm)
        run.network.assign(spec.sandbox_id, secrets)
        run.start(partial(self._prepare_start, spec), seconds, paused)

    async def _thaw(self, spec: RunSpec, secrets: Secrets) -> bool:
        """Returns whether the run exists now, because it goes on with a frozen machine."""
        frozen = self.runs.paused(spec.sandbox_id) if spec.memory_from == "pause" else None
        if not (frozen and frozen.is_frozen and self.accepting):
            return False
        await self._end_file_access(spec.sandbox_id)
        await frozen.wait_ended()
        try:
            frozen.network.assign(spec.sandbox_id, secrets)
            await frozen.network.enforce(spec.network)
            if self.runs.is_refused(spec.id):
                raise HostError("The resume was given up.")
            if frozen.spec.id in self.runs and frozen.is_frozen:
                self.runs.add(pausing.thaw(frozen, spec))
                self.runs.drop(frozen)
        finally:
            if spec.id not in self.runs:
                await frozen.network.stop_proxy()
        return spec.id in self.runs

    async def _prepare_start(self, spec: RunSpec) -> None:
        if not self.accepting:
            raise HostError("The host is shutting down.")
        if not spec.for_file_access:
            await self._end_file_access(spec.sandbox_id)
        for paused in self.runs.all_paused(spec.sandbox_id):
            await paused.wait_ended()
        if any(run.spec.id != spec.id for run in self.runs.live(spec.sandbox_id)):
            raise HostError("An earlier run of this sandbox has not ended yet. Start it again in a moment.")
        if not (spec.for_file_access or spec.memory_from == "pause"):
            await self.give_up_pause(spec.sandbox_id)

    async def _end_file_access(self, sandbox_id: UUID) -> None:
        for run in self.runs.live(sandbox_id):
            if run.spec.for_file_access:
                # The machine that reads a paused sandbox has only a copy of the disk.
                await run.stop("stopped", keep_files=not self.runs.all_paused(sandbox_id))

    async def _copy(self, source: Path, target: Path) -> None:
        for run in self.runs:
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
        return self.runs.add(Run(warm or Guest(directory, self._backend, self.network), record, context))

    def sandbox_directory(self, sandbox_id: UUID) -> Path:
        return self.store.pool.sandboxes / str(sandbox_id)

    def _history(self, sandbox_id: UUID) -> CommandHistory:
        if sandbox_id not in self._histories:
            self._histories[sandbox_id] = CommandHistory(self.sandbox_directory(sandbox_id) / "commands")
        return self._histories[sandbox_id]


def _is_reported(run: Run) -> bool:
    return not (run.spec.for_file_access or (run.pause and run.pause.is_settled))


async def _remove_orphan(directory: Path) -> None:
    watchdog = Watchdog(directory)
    watchdog.find()
    await watchdog.destroy("failed")
    shutil.rmtree(directory)
