"""One run, from boot or adoption to the record of how it ended."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.backends.base import Backend, Machine, MachineSize
from hypervisor.commands.command import Command
from hypervisor.commands.history import CommandHistory
from hypervisor.commands.terminals import Terminals
from hypervisor.machines.link import Link, printable
from hypervisor.machines.watchdog import End
from hypervisor.machines.watchdog_process import traffic_of
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import (
    CommandSpec,
    EndCause,
    GitConnectionRequest,
    NetworkPolicy,
    RunReport,
    RunState,
)
from hypervisor.runs.activity import Activity
from hypervisor.runs.git_requests import GitRequestQueue
from hypervisor.runs.guest import Guest
from hypervisor.runs.metrics import Reading
from hypervisor.runs.mounted_disks import Disks
from hypervisor.runs.record import Record, save_environment
from hypervisor.runs.relays import Relays
from hypervisor.storage.disks import used_bytes
from hypervisor.storage.store import Store
from hypervisor.system.records import flush

logger = logging.getLogger(__name__)

PING_SECONDS = 15
# A guest under heavy load can be slow, so it counts as unresponsive only after this many missed pings.
MISSED_PINGS = 3

# Called before the boot. It returns once the boot may go ahead, or raises HostError.
Prepare = Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class RunContext:
    """What a run needs from its host and its sandbox."""

    backend: Backend
    store: Store
    sandbox_directory: Path
    history: CommandHistory
    git_requests: GitRequestQueue


class Run:
    def __init__(self, guest: Guest, record: Record, context: RunContext) -> None:
        self.directory = guest.directory
        self.spec = record.spec
        self.sandbox_directory = context.sandbox_directory
        self.network = guest.network
        self.terminals = Terminals(guest.directory / "terminals")
        self._record = record
        self._store = context.store
        self._guest = guest
        self._history = context.history
        self._git_requests = context.git_requests
        self._watchdog = guest.watchdog
        stop = partial(self.request_stop, "host_disk_error")
        self.disks = Disks(self.spec, self._store.pool, context.backend, self._watchdog, on_lost_writes=stop)
        self.activity = Activity()
        self.relays = Relays(self._history, self.disks, self.activity)
        self._stop_cause: EndCause | None = None
        self._booting: asyncio.Timeout | None = None
        self._task: asyncio.Task[None] | None = None
        # Set once the agent is connected, or once it is certain that it never will be.
        self._settled = asyncio.Event()

    @property
    def ended(self) -> bool:
        return self._task is None or self._task.done()

    @property
    def _link(self) -> Link | None:
        return self._guest.link

    @property
    def is_running(self) -> bool:
        return self._link is not None and self._record.ready_at is not None and self._watchdog.alive

    def start(self, prepare: Prepare, boot_seconds: float) -> None:
        self._task = asyncio.create_task(self._run_to_end(self._boot(prepare, boot_seconds)))

    def adopt(self) -> None:
        """Takes over a run from an earlier daemon, or cleans up after one that ended while no daemon was running."""
        is_attached = self.network.resume()
        if self._watchdog.find():
            self._task = asyncio.create_task(self._run_to_end(self._reconnect()))
        elif is_attached:
            self._task = asyncio.create_task(self._clean_up())
        else:
            self._interrupt_terminals()

    async def wait_started(self) -> None:
        if self._record.ready_at is None and not self.ended:
            await self._settled.wait()

    async def stop(self, cause: EndCause, *, keep_files: bool = True) -> None:
        if self.spec.mounts and self.report().state == "running":
            await asyncio.to_thread(self.disks.trim_drives)
        self.request_stop(cause, keep_files=keep_files)
        if self._task:
            await asyncio.wait([self._task])

    def request_stop(self, cause: EndCause, *, keep_files: bool = True) -> None:
        self._stop_cause = self._stop_cause or cause
        if self._booting and not self._booting.expired():
            self._booting.reschedule(0)
        elif keep_files or any(not mount.read_only for mount in self.spec.mounts):
            self._watchdog.halt(cause)
        else:
            self._watchdog.kill(cause)

    def renew(self, lease_seconds: float) -> None:
        """Sets the lease. A lease that is already over ends the run now, so that the time it has run still counts."""
        report = self.report()
        if report.state != "running" or lease_seconds == report.lease_seconds:
            return

        self._record.lease_seconds = max(lease_seconds, report.seconds or 0)
        # The order ensures that if the daemon dies halfway, the record has the longer of the two leases. The
        # portal then sees what it has to correct.
        if lease_seconds < report.lease_seconds:
            self._apply_lease()
        # A full disk must not end a run that is paid for. The portal would send a later daemon the lease again.
        self._save_if_possible(durable=True)
        self._apply_lease()

    async def set_network(self, policy: NetworkPolicy) -> None:
        await self.wait_started()
        await self.network.enforce(policy)

    async def link(self) -> Link:
        """Returns the link to the agent, once the boot or the adoption is over."""
        if not self.ended:
            await self._settled.wait()
        if not self._link or self._link.is_closed:
            raise HostError(f"The sandbox is not running. {self._record.detail}".strip(), code="not_running")
        return self._link

    async def start_command(self, spec: CommandSpec) -> Command:
        """Waits for the guest only if the command begins now. A private command is begun by its client's stream."""
        if not self.ended:
            await self._settled.wait()
        command = self._history.find(spec.id)
        if command and not command.queued:
            await command.wait_until_accepted()
            return command
        if not self._link or self._state(self._end()) != "running":
            raise HostError("The sandbox is not running.", code="not_running")

        self.activity.note_use()
        is_new, command = command is None, command or self._history.add(spec)
        if spec.queued:
            return command
        if spec.private:
            command.leave_queue()
            return command

        command.begin(self._link, spec)
        if is_new:
            await command.wait_until_accepted()
        return command

    async def signal_terminal(self, terminal_id: UUID, number: int) -> None:
        if self.terminals.report(terminal_id).state == "running":
            (await self.link()).tell("signal", id=terminal_id.hex, number=number)

    def _idle_seconds(self) -> float:
        if self.is_running and self.activity.is_due and (cgroup := self._watchdog.cgroup):
            # The cgroup disappears when the machine ends.
            with contextlib.suppress(OSError):
                self.activity.note_reading(cgroup.cpu_seconds(), cgroup.memory_bytes())
        if self.terminals.running or self.relays.keep_awake:
            self.activity.keep_awake()
        return min(self.activity.idle_seconds, self._history.idle_seconds)

    async def copy_if_writing(self, source: Path, target: Path) -> bool:
        """Copies a disk while the run's writes are paused. Returns False if the run is not writing to that disk."""
        if self.ended or not self.disks.writes_to(source):
            return False
        if self._task and self.report().state == "stopping":
            await asyncio.wait([self._task])
        if not (self.is_running and (link := self._link)):
            return False

        await self.disks.copy(source, target, link, lambda: self.is_running)
        return True

    def disk_bytes(self) -> int:
        return used_bytes(self.sandbox_directory) or 0

    def filled_bytes(self) -> int:
        """Returns a figure that grows whenever the run uses more of its host's disk."""
        drives = sum(mount.written_bytes for mount in self.disks.reports(self._record.traffic_before))
        return self.disk_bytes() + drives + self._history.kept_bytes

    def measure(self, traffic: dict[str, tuple[int, int]]) -> Reading | None:
        cgroup, interface = self._watchdog.cgroup, self.network.interface
        if not cgroup or not interface or interface.name not in traffic:
            return None
        sent, received = traffic[interface.name]
        return Reading(
            time.monotonic(), cgroup.cpu_seconds(), cgroup.memory_bytes(), self.disk_bytes(), received, sent
        )

    def report(self) -> RunReport:
        record = self._record
        end = self._end()
        seconds = None
        if record.ready_at is not None:
            elapsed = (end.at if end else time.monotonic()) - record.ready_at
            seconds = min(max(elapsed, 0), record.lease_seconds)

        return RunReport(
            id=self.spec.id,
            state=self._state(end),
            seconds=seconds,
            lease_seconds=record.lease_seconds,
            cause=end and (record.crash_cause if end.cause == "crashed" else end.cause),
            detail=record.detail,
            from_boot_snapshot=record.from_boot_snapshot,
            from_warm_pool=record.from_warm_pool,
            running_commands=[] if self.ended else list(self._history.running),
            terminals=[terminal for terminal in self.terminals.reports() if not terminal.is_settled],
            network_digest=self.network.interface.policy.digest if self.network.interface else "",
            idle_seconds=min(self._idle_seconds(), seconds or 0),
            use=self.activity.use,
            disk_bytes=used_bytes(self.sandbox_directory),
            mounts=self.disks.reports(self._record.traffic_before),
        )

    def _state(self, end: End | None) -> RunState:
        if self.ended:
            return "ended"
        if self._record.ready_at is None:
            return "starting"
        return "stopping" if end or self._stop_cause else "running"

    def _end(self) -> End | None:
        if self._record.ready_at is None:
            return End(self._stop_cause or "failed", 0) if self.ended else None
        if end := self._watchdog.end():
            return end
        # The watchdog was killed or the host lost power. Using the last heartbeat errs in the user's favour.
        return None if self._watchdog.alive else End("crashed", self._watchdog.last_heartbeat())

    async def _run_to_end(self, beginning: Coroutine[Any, Any, None]) -> None:
        try:
            await beginning
            self._settled.set()
            async with self._watchdog.abandoned_if_gone():
                await self._watch_agent()
                await self._watchdog.wait()
        except HostError as error:
            if self._record.ready_at is None:
                self._note(error.message)
        except Exception as error:
            logger.exception("Run %s failed", self.spec.id)
            self._note(f"The host failed: {error}")

        # A daemon that is exiting cancels this task, which skips the cleanup and leaves the VM running.
        await self._clean_up()

    async def _clean_up(self) -> None:
        if limit := self._watchdog.limit_met():
            self._record.crash_cause = limit
            self._note(self._record.detail)
        await self._guest.destroy(self._stop_cause or "failed")
        self._history.interrupt_all()
        self._interrupt_terminals()
        await self.network.detach(self.sandbox_directory)
        self._settled.set()

    def _interrupt_terminals(self) -> None:
        for terminal_id in self.terminals.running:
            self.terminals.finish(terminal_id)

    async def _boot(self, prepare: Prepare, boot_seconds: float) -> None:
        self.directory.mkdir(exist_ok=True)
        self._record.save(self.directory)
        deadline = time.monotonic() + boot_seconds
        try:
            async with asyncio.timeout(0 if self._stop_cause else boot_seconds) as self._booting:
                await prepare()
                # The watchdog's deadline is a little later. It matters only if this daemon dies during the boot.
                await self._launch(deadline + 1)
        except TimeoutError:
            raise HostError(f"The guest did not answer within {boot_seconds:.0f} seconds.") from None
        except HostError as error:
            if error.code != "not_running":
                raise
            await self._watchdog.wait()
            raise HostError(f"The machine exited while booting. {self._watchdog.console_tail()}") from None
        finally:
            self._booting = None

        self._record.ready_at = time.monotonic()
        self._record.save(self.directory, durable=True)
        self._apply_lease()
        if self._stop_cause:
            self._watchdog.halt(self._stop_cause)

    async def _launch(self, deadline: float) -> None:
        # A disk from the warm pool was claimed by a rename, which must be durable before the user writes to it.
        flushed = asyncio.ensure_future(asyncio.to_thread(flush, self.sandbox_directory.parent))
        try:
            self._record.from_warm_pool = await self._use_warm_machine(deadline)
            if not self._record.from_warm_pool:
                await self._boot_new_machine(deadline)
        finally:
            await flushed
        self._record.from_boot_snapshot = self._guest.from_boot_snapshot
        if not self.spec.for_file_access:
            save_environment(self.sandbox_directory, self.spec.environment)

    async def _use_warm_machine(self, deadline: float) -> bool:
        """Returns whether the run got a working warm machine.

        A dead one is removed, so another can boot on its disk.
        """
        if self._link:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    await self._guest.assign(self.spec, deadline)
                return True
            except (HostError, OSError) as error:
                logger.warning("Run %s could not use its warm machine: %r", self.spec.id, error)
            await self._guest.destroy("failed")
            await self.network.detach()
        return False

    async def _boot_new_machine(self, deadline: float) -> None:
        spec, disk = self.spec, await self._store.disk_for(self.spec)
        with contextlib.ExitStack() as devices:
            drives = []
            for mount in spec.mounts:
                drives.append(drive := await self._store.attach_drive(mount))
                devices.enter_context(drive.device)

            machine = Machine(
                self._store.runtime(),
                MachineSize(spec.vcpus, spec.memory_mib),
                disk.path,
                image=self._store.images.get(disk.image_id),
                sources=[self._store.images.get(each) for each in spec.source_ids],
                for_file_access=spec.for_file_access,
                for_build=spec.environment.is_for_build,
                drives=drives,
            )
            await self._guest.boot(machine, spec.network, deadline, spec)
            self._record.traffic_before = [traffic_of(drive.device.fileno()) for drive in drives]

    async def _reconnect(self) -> None:
        if self._record.ready_at is None:
            raise HostError("The host daemon restarted during the boot.")

        # The previous daemon may have died after recording a renewal, or may have failed to record one.
        self._watchdog.extend_at_least(self._record.ready_at + self._record.lease_seconds)
        try:
            async with self._watchdog.abandoned_if_gone(), asyncio.timeout(PING_SECONDS * MISSED_PINGS):
                await self._guest.reconnect()
        except (HostError, OSError) as error:
            if isinstance(error, HostError) and error.code != "not_running":
                self._note(error.message)
            return

        assert self._link
        for terminal_id in self.terminals.running:
            self.terminals.follow(self._link, terminal_id)
        for command in list(self._history.running.values()):
            if not command.queued:
                command.follow(self._link)
            elif command.is_private:
                # Its client's stream ended with the earlier daemon, and cannot resume.
                command.finish()

    async def _watch_agent(self) -> None:
        """Pings the agent. When the agent stops answering, this asks the watchdog to halt the machine and returns."""
        if self._link:
            request = GitConnectionRequest(sandbox_id=self.spec.sandbox_id, run_id=self.spec.id)
            self._link.on_git_request = lambda: self._git_requests.add(request)

        missed = 0
        while self._link and missed < MISSED_PINGS and not await self._link.closes_within(PING_SECONDS):
            try:
                await self._link.call("ping")
                missed = 0
            except HostError:
                missed += 1

        if self._link and self._link.violation:
            self._note(f"Its agent sent {self._link.violation}.")
        elif missed < MISSED_PINGS:
            # A machine that exits closes its link a moment before its watchdog records the real cause.
            await asyncio.sleep(1)
        self._watchdog.halt("unresponsive")

    def _apply_lease(self) -> None:
        assert self._record.ready_at is not None
        self._watchdog.extend(self._record.ready_at + self._record.lease_seconds)

    def _note(self, detail: str) -> None:
        self._record.detail = printable(detail).strip()
        self._save_if_possible()

    def _save_if_possible(self, *, durable: bool = False) -> None:
        try:
            self._record.save(self.directory, durable=durable)
        except OSError as error:
            logger.error("Could not record run %s: %s", self.spec.id, error)
