"""One run, from boot or adoption to the record of how it ended."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.commands.command import Command
from hypervisor.commands.terminals import Terminals
from hypervisor.machines.link import Link, printable
from hypervisor.machines.watchdog import End
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import (
    CommandSpec,
    EndCause,
    GitConnectionRequest,
    NetworkPolicy,
    RunReport,
    RunState,
    Secrets,
)
from hypervisor.runs.activity import Activity
from hypervisor.runs.context import RunContext
from hypervisor.runs.guest import Guest
from hypervisor.runs.launch import Launch
from hypervisor.runs.metrics import Reading
from hypervisor.runs.mounted_disks import Disks
from hypervisor.runs.record import Pause, Record
from hypervisor.runs.relays import Relays
from hypervisor.runs.sessions import Sessions
from hypervisor.storage.disks import used_bytes

logger = logging.getLogger(__name__)

PING_SECONDS = 15
TRUST_SECONDS = 5
# A guest under heavy load can be slow, so it counts as unresponsive only after this many missed pings.
MISSED_PINGS = 3
# This is longer than any sandbox lives. It matters only if no portal ever deletes the sandbox.
FROZEN_SECONDS = 32 * 86400

# Called before the boot. It returns once the boot may go ahead, or raises HostError.
Prepare = Callable[[], Awaitable[None]]


class Run:
    def __init__(self, guest: Guest, record: Record, context: RunContext) -> None:
        self.directory = guest.directory
        self.spec = record.spec
        self.sandbox_directory = context.sandbox_directory
        self.network = guest.network
        self.record = record
        self.context = context
        self._store = context.store
        self.guest = guest
        self._history = context.history
        self._git_requests = context.git_requests
        self._watchdog = guest.watchdog
        stop = partial(self.request_stop, "host_disk_error")
        self.disks = Disks(self.spec, self._store.pool, context.backend, self._watchdog, on_lost_writes=stop)
        self.activity = Activity()
        self.sessions = Sessions(guest.directory, context.history, self.disks, self.activity)
        self._trusted = ""
        self._stop_cause: EndCause | None = None
        self._booting: asyncio.Timeout | None = None
        self._task: asyncio.Task[None] | None = None
        # Set once the agent is connected, or once it is certain that it never will be.
        self._settled = asyncio.Event()
        # Held for each save, and for each copy of a disk.
        self.copying = asyncio.Lock()

    @property
    def ended(self) -> bool:
        return self._task is None or self._task.done()

    @property
    def terminals(self) -> Terminals:
        return self.sessions.terminals

    @property
    def relays(self) -> Relays:
        return self.sessions.relays

    @property
    def _link(self) -> Link | None:
        return self.guest.link

    @property
    def is_running(self) -> bool:
        return self._link is not None and self.has_started and self._watchdog.alive and not self.pause

    @property
    def pause(self) -> Pause | None:
        return self.record.pause

    @property
    def is_frozen(self) -> bool:
        return bool(self.pause and self.pause.frozen_because and self._watchdog.alive)

    @property
    def has_started(self) -> bool:
        return self.record.ready_at is not None

    def start(self, prepare: Prepare, boot_seconds: float, paused: "Run | None") -> None:
        beginning = self._boot(prepare, boot_seconds, paused.sessions if paused else None)
        self._task = asyncio.create_task(self._run_to_end(beginning))

    def start_thawed(self, paused: "Run") -> None:
        self.sessions.take_over(paused.sessions)
        self._task = asyncio.create_task(self._run_to_end(self._reconnect()))

    def adopt(self) -> None:
        """Takes over a run from an earlier daemon, or cleans up after one that ended while no daemon was running."""
        is_attached, is_alive = (
            self.network.resume(None if self.pause else self.spec.sandbox_id),
            self._watchdog.find(),
        )
        if is_alive and not self.pause:
            self._task = asyncio.create_task(self._run_to_end(self._reconnect()))
        elif is_alive or is_attached:
            self._task = asyncio.create_task(self._clean_up())
        elif not self.pause:
            self.terminals.interrupt_all()

    async def wait_settled(self) -> None:
        if not self.ended:
            await self._settled.wait()

    async def wait_started(self) -> None:
        if self.record.ready_at is None:
            await self.wait_settled()

    async def stop(self, cause: EndCause, *, keep_files: bool = True) -> None:
        """A save that is under way is finished first. If that was a pause, the run has then ended already."""
        async with self.copying if self.record.is_interrupted else contextlib.nullcontext():
            if self.spec.mounts and self.report().state == "running":
                await asyncio.to_thread(self.disks.trim_drives)
            if not self.pause:
                self.request_stop(cause, keep_files=keep_files)
        await self.wait_ended()

    async def wait_ended(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def end_in(self, pause: Pause) -> None:
        """This write is what pauses the run. A daemon that dies before it leaves the run to carry on."""
        self.record.model_copy(update={"pause": pause}).save(self.directory, durable=True)
        self.record.pause = pause
        self._watching.reschedule(0)

    def settle_pause(self) -> None:
        if self.pause and not self.pause.is_settled:
            self.pause.is_settled = True
            self._save_if_possible(durable=True)

    async def carry_on(self, *, detaches: bool = False) -> None:
        """Lets a guest that was saved or restored go on in this run, which makes any saved memory out of date."""
        self._apply_lease()
        self.context.store.discard_memory(self.sandbox_directory)
        self.sessions.start_clocks()
        await self.guest.carry_on(self.spec if self.record.is_restored else None, detaches=detaches)
        self.record.is_interrupted = self.record.is_restored = False
        self._save_if_possible()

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

        self.record.lease_seconds = max(lease_seconds, report.seconds or 0)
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

    async def set_secrets(self, secrets: Secrets) -> None:
        await self.network.set_secrets(secrets)
        # A guest that hangs must not hold up the change for the workspace's other sandboxes.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.trust_proxy(), TRUST_SECONDS)

    async def trust_proxy(self) -> None:
        """Has the guest trust its egress proxy's authority. A guest that fails at this harms only itself."""
        if self.has_started and (authority := self.network.authority) not in ("", self._trusted):
            with contextlib.suppress(HostError):
                await (await self.link()).call("trust", authority=authority)
                self._trusted = authority

    async def link(self) -> Link:
        """Returns the link to the agent, once the boot or the adoption is over."""
        await self.wait_settled()
        if not self._link or self._link.is_closed or self.pause:
            raise HostError(f"The sandbox is not running. {self.record.detail}".strip(), code="not_running")
        return self._link

    async def start_command(self, spec: CommandSpec) -> Command:
        """Waits for the guest only if the command begins now. A private command is begun by its client's stream."""
        await self.wait_settled()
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

    def idle_seconds(self) -> float:
        if self.is_running and self.activity.is_due and (cgroup := self._watchdog.cgroup):
            # The cgroup disappears when the machine ends.
            with contextlib.suppress(OSError):
                self.activity.note_reading(cgroup.cpu_seconds(), cgroup.memory_bytes())
        if self.terminals.keep_awake or self.relays.keep_awake:
            self.activity.keep_awake()
        return min(self.activity.idle_seconds, self._history.idle_seconds)

    async def copy_if_writing(self, source: Path, target: Path) -> bool:
        """Copies a disk while the run's writes are paused. Returns False if the run is not writing to that disk."""
        if self.ended or not self.disks.writes_to(source):
            return False
        async with self.copying:
            if self.report().state == "stopping":
                await self.wait_ended()
            if not (self.is_running and (link := self._link)):
                return False
            await self.disks.copy(source, target, link, lambda: self.is_running)
            return True

    def disk_bytes(self) -> int:
        return used_bytes(self.sandbox_directory) or 0

    def filled_bytes(self) -> int:
        """Returns a figure that grows whenever the run uses more of its host's disk."""
        drives = sum(mount.written_bytes for mount in self.disks.reports(self.record.traffic_before))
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
        record = self.record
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
            memory_lost_because=record.memory_lost_because,
            inherited_commands=record.inherited_commands,
            pause=self.pause,
            running_commands=[] if self.ended else list(self._history.running),
            terminals=[terminal for terminal in self.terminals.reports() if not terminal.is_settled],
            network_digest=self.network.interface.policy.digest if self.network.interface else "",
            secrets_version=self.network.secrets_version,
            idle_seconds=min(self.idle_seconds(), seconds or 0),
            use=self.activity.use,
            disk_bytes=used_bytes(self.sandbox_directory),
            mounts=self.disks.reports(self.record.traffic_before),
        )

    def _state(self, end: End | None) -> RunState:
        if self.ended:
            return "ended"
        if self.record.ready_at is None:
            return "starting"
        return "stopping" if end or self._stop_cause else "running"

    def _end(self) -> End | None:
        if self.record.ready_at is None:
            return End(self._stop_cause or "failed", 0) if self.ended else None
        if self.pause:
            return End("paused", self.pause.at)
        if end := self._watchdog.end():
            return end
        # The watchdog was killed or the host lost power. Using the last heartbeat errs in the user's favour.
        return None if self._watchdog.alive else End("crashed", self._watchdog.last_heartbeat())

    async def _run_to_end(self, beginning: Coroutine[Any, Any, None]) -> None:
        try:
            await beginning
            self._settled.set()
            async with self._watchdog.abandoned_if_gone(), asyncio.timeout(None) as self._watching:
                await self._watch_agent()
                await self._watchdog.wait()
        except HostError as error:
            if self.record.ready_at is None:
                self._note(error.message)
        except Exception as error:
            if not self.pause:
                logger.exception("Run %s failed", self.spec.id)
                self._note(f"The host failed: {error}")

        # A daemon that is exiting cancels this task, which skips the cleanup and leaves the VM running.
        await self._clean_up()

    async def _clean_up(self) -> None:
        await self.network.stop_proxy()
        if limit := self._watchdog.limit_met():
            self.record.crash_cause = limit
            self._note(self.record.detail)
        if self.is_frozen:
            self._watchdog.extend(time.monotonic() + FROZEN_SECONDS)
            self.guest.suspend()
        else:
            await self.remove_machine()
        self._settled.set()

    async def remove_machine(self) -> None:
        await self.guest.destroy(self._stop_cause or "failed")
        if self.has_started and not (self.pause or self.spec.for_file_access):
            self._store.discard_memory(self.sandbox_directory)
        # A resume that has failed leaves the sandbox paused, with its commands.
        if not self.context.memory.exists():
            self._history.interrupt_all()
        if self.has_started and not self.pause:
            self.terminals.interrupt_all()
        if self.record.parts:
            self.disks.remove_views()
        await self.network.detach(self.sandbox_directory)

    async def _boot(self, prepare: Prepare, boot_seconds: float, paused: Sessions | None) -> None:
        self.directory.mkdir(exist_ok=True)
        self.record.save(self.directory)
        deadline = time.monotonic() + boot_seconds
        try:
            async with asyncio.timeout(0 if self._stop_cause else boot_seconds) as self._booting:
                await prepare()
                # The watchdog's deadline is a little later. It matters only if this daemon dies during the boot.
                launch = Launch(
                    self.record, self.guest, self.disks, self.sessions, self.context, deadline + 1
                )
                goes_on = await launch.run(paused)
        except TimeoutError:
            raise HostError(f"The guest did not answer within {boot_seconds:.0f} seconds.") from None
        except HostError as error:
            if error.code != "not_running":
                raise
            await self._watchdog.wait()
            raise HostError(f"The machine exited while booting. {self._watchdog.console_tail()}") from None
        finally:
            self._booting = None

        # Until this write has succeeded, a resume can be given up without losing anything.
        ready_at = time.monotonic()
        self.record.is_interrupted = self.record.is_restored = goes_on
        self.record.model_copy(update={"ready_at": ready_at}).save(self.directory, durable=True)
        self.record.ready_at = ready_at
        self._apply_lease()
        if goes_on and paused:
            await self._release_streams(paused.held_link)
        elif not self.spec.for_file_access:
            self._store.discard_memory(self.sandbox_directory)
        if self._stop_cause:
            self._watchdog.halt(self._stop_cause)

    async def _release_streams(self, held: Link | None) -> None:
        """Joins the streams that have waited through a pause to the restored machine, or else attaches anew."""
        link = self._link
        assert link
        if held and not held.is_closed:
            held.take_connection_of(link)
            self.guest.link = held
        try:
            await self.carry_on(detaches=self._link is link)
        except HostError as error:
            # Its processes go on all the same. If its agent is gone, the pings find that out.
            logger.warning("Run %s has resumed, but its agent failed: %s", self.spec.id, error.message)
            self._note(error.message)
        if self._link is link:
            self.sessions.follow(link)

    async def _reconnect(self) -> None:
        if self.record.ready_at is None:
            raise HostError("The host daemon restarted during the boot.")

        # The previous daemon may have died after recording a renewal, or may have failed to record one.
        self._watchdog.extend_at_least(self.record.ready_at + self.record.lease_seconds)
        try:
            if self.record.is_interrupted:
                # This waits for a save that the previous daemon began, which may take minutes.
                async with self._watchdog.abandoned_if_gone():
                    await self.guest.unpause()
            async with self._watchdog.abandoned_if_gone(), asyncio.timeout(PING_SECONDS * MISSED_PINGS):
                if is_new := self._link is None:
                    await self.guest.reconnect()
                if self.record.is_interrupted:
                    await self.carry_on()
        except (HostError, OSError) as error:
            if isinstance(error, HostError) and error.code != "not_running":
                self._note(error.message)
            return
        if is_new and self._link:
            self.sessions.follow(self._link)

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
                # A guest does not answer while it is being saved.
                missed += not self.copying.locked()

        if self._link and self._link.violation:
            self._note(f"Its agent sent {self._link.violation}.")
        elif missed < MISSED_PINGS:
            # A machine that exits closes its link a moment before its watchdog records the real cause.
            await asyncio.sleep(1)
        self._watchdog.halt("unresponsive")

    def _apply_lease(self) -> None:
        assert self.record.ready_at is not None
        self._watchdog.extend(self.record.ready_at + self.record.lease_seconds)

    def _note(self, detail: str) -> None:
        self.record.detail = printable(detail).strip()
        self._save_if_possible()

    def _save_if_possible(self, *, durable: bool = False) -> None:
        try:
            self.record.save(self.directory, durable=durable)
        except OSError as error:
            logger.error("Could not record run %s: %s", self.spec.id, error)
