"""One run, from boot or adoption to the record of how it ended."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hypervisor.api.messages import CommandSpec, EndCause, RunReport, RunSpec, RunState
from hypervisor.backends.protocol import Backend, Machine, Shape
from hypervisor.commands.command import Command
from hypervisor.commands.shelf import Shelf
from hypervisor.errors import HostError
from hypervisor.image.store import Image
from hypervisor.records import read_record, write_record
from hypervisor.runs.link import Link, printable
from hypervisor.runs.watchdog import End, Watchdog

logger = logging.getLogger(__name__)

FORMAT = 1
PING_SECONDS = 15
# A guest under heavy load can be slow, so it is given up only after this many unanswered calls.
MISSED_PINGS = 3

# Gives the image and the disk to boot from.
Prepare = Callable[[], Awaitable[tuple[Image, Path]]]


class Record(BaseModel):
    """Times are on the monotonic clock, and only their differences outlive a reboot."""

    format: int = FORMAT
    spec: RunSpec
    ready_at: float | None = None
    lease_seconds: float
    from_template: bool = False
    detail: str = ""


class Run:
    def __init__(self, directory: Path, record: Record, backend: Backend, shelf: Shelf) -> None:
        self.directory = directory
        self.spec = record.spec
        self._record = record
        self._backend = backend
        self._shelf = shelf
        self._watchdog = Watchdog(directory)
        self._link: Link | None = None
        self._stop_cause: EndCause | None = None
        self._booting: asyncio.Timeout | None = None
        self._life: asyncio.Task[None] | None = None
        # Set once the agent is linked, or never will be.
        self._settled = asyncio.Event()

    @classmethod
    def load(cls, directory: Path, backend: Backend, shelf_of: Callable[[RunSpec], Shelf]) -> "Run | None":
        if (document := read_record(directory / "run.json")) is None:
            return None
        record = Record.model_validate(document)
        return cls(directory, record, backend, shelf_of(record.spec))

    @property
    def ended(self) -> bool:
        return self._life is None or self._life.done()

    def start(self, prepare: Prepare, boot_seconds: float) -> None:
        self._life = asyncio.create_task(self._live(self._boot(prepare, boot_seconds)))

    def adopt(self) -> None:
        if self._watchdog.find():
            self._life = asyncio.create_task(self._live(self._reconnect()))

    async def wait_started(self) -> None:
        if self._record.ready_at is None and not self.ended:
            await self._settled.wait()

    async def stop(self, cause: EndCause, *, keep_files: bool = True) -> None:
        self._stop_cause = self._stop_cause or cause
        if self._booting and not self._booting.expired():
            self._booting.reschedule(0)
        elif keep_files:
            self._watchdog.halt(cause)
        else:
            self._watchdog.kill(cause)

        if self._life:
            await asyncio.wait([self._life])

    def renew(self, lease_seconds: float) -> None:
        """A lease only grows, so a late or repeated renewal is harmless."""
        if lease_seconds <= self._record.lease_seconds or self.report().state != "running":
            return

        self._record.lease_seconds = lease_seconds
        self._apply_lease()

    async def start_command(self, spec: CommandSpec) -> Command:
        if not self.ended:
            await self._settled.wait()
        if command := self._shelf.find(spec.id):
            return command
        if not self._link or self.report().state != "running":
            raise HostError("The sandbox is not running.", code="not_running")

        command = self._shelf.add(spec)
        command.bind(self._link)
        try:
            request = spec.model_dump(exclude={"id", "foreground"})
            await self._link.call("exec", command=spec.id.hex, **request)
        except HostError as error:
            # Only a refusal proves that it did not begin. A guest that is merely slow may yet run it.
            if error.code in ("invalid", "too_large"):
                self._shelf.discard(command)
            else:
                command.request_resend()
            raise
        return command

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
            cause=end.cause if end else None,
            detail=record.detail,
            from_template=record.from_template,
            running_commands=[] if self.ended else list(self._shelf.running),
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
        # The watchdog was killed or the machine lost power. Doubt goes in the user's favour.
        return None if self._watchdog.alive else End("crashed", self._watchdog.last_heartbeat())

    async def _live(self, beginning: Coroutine[Any, Any, None]) -> None:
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

        # A daemon that is exiting cancels this task, which skips this step and leaves the VM running.
        await self._clean_up()

    async def _clean_up(self) -> None:
        self._watchdog.kill(self._stop_cause or "failed")
        await self._watchdog.wait()
        if self._link:
            await self._link.finish()
            self._link = None
        self._shelf.interrupt_all()
        self._settled.set()

    async def _boot(self, prepare: Prepare, boot_seconds: float) -> None:
        self.directory.mkdir(exist_ok=True)
        self._save()
        deadline = time.monotonic() + boot_seconds
        try:
            async with asyncio.timeout(0 if self._stop_cause else boot_seconds) as self._booting:
                image, disk = await prepare()
                machine = Machine(image, Shape(self.spec.vcpus, self.spec.memory_mib), disk)
                # The watchdog's deadline is the later one, for when this daemon is not there to keep its own.
                booted = await self._backend.boot(machine, self._watchdog, deadline + 1)
                self._link = booted.link
                await self._wake(booted.link, disk)
        except TimeoutError:
            raise HostError(f"The guest did not answer within {boot_seconds:.0f} seconds.") from None
        except HostError as error:
            if error.code != "not_running":
                raise
            await self._watchdog.wait()
            raise HostError(f"The machine exited while booting. {self._watchdog.console_tail()}") from None
        finally:
            self._booting = None

        self._record.from_template = booted.from_template
        self._record.ready_at = time.monotonic()
        self._apply_lease()
        if self._stop_cause:
            self._watchdog.halt(self._stop_cause)

    async def _wake(self, link: Link, disk: Path) -> None:
        """A clone has the template's clock, random state and names until this replaces them."""
        await link.call(
            "wake",
            time=time.time(),
            entropy=os.urandom(64).hex(),
            host_name=self.spec.host_name,
            machine_id=self.spec.sandbox_id.hex,
            disk_bytes=disk.stat().st_size,
        )

    async def _reconnect(self) -> None:
        if self._record.ready_at is None:
            raise HostError("The host daemon restarted during the boot.")

        self._apply_lease()
        try:
            async with self._watchdog.abandoned_if_gone(), asyncio.timeout(PING_SECONDS * MISSED_PINGS):
                self._link = await self._backend.reconnect(self.directory)
        except (HostError, OSError):
            return

        for command in self._shelf.running.values():
            command.bind(self._link)
            command.request_resend()

    async def _watch_agent(self) -> None:
        """Returns once the agent is lost, having asked for a halt."""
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
            # A machine that exits closes its link a moment before its watchdog can tell why.
            await asyncio.sleep(1)
        self._watchdog.halt("unresponsive")

    def _apply_lease(self) -> None:
        assert self._record.ready_at is not None
        self._save(durable=True)
        self._watchdog.extend(self._record.ready_at + self._record.lease_seconds)

    def _note(self, detail: str) -> None:
        self._record.detail = printable(detail).strip()
        try:
            self._save()
        except OSError as error:
            logger.error("Could not record run %s: %s", self.spec.id, error)

    def _save(self, *, durable: bool = False) -> None:
        write_record(self.directory / "run.json", self._record.model_dump(mode="json"), durable=durable)
