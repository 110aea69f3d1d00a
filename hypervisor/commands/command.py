"""One listed command as the host sees it: its record, its log and its outcome."""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.agent.frames import LARGE_WINDOW, MAX_CHUNK, OUTPUT_KINDS, Frame, Kind, ProtocolError
from hypervisor.commands.foreground import Foreground
from hypervisor.commands.log import OutputLog
from hypervisor.commands.outcomes import INTERRUPTED, Outcome, await_outcome, outcome_in
from hypervisor.machines.link import CALL_SECONDS, Channel, GuestSilent, Link, LinkClosed, error_in
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandReport, CommandSpec
from hypervisor.storage.copies import copy_folder
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)

FORMAT = 1
RECORD = "command.json"
# The number that the log stores for each kind of output.
STREAMS = {Kind.STDOUT: 1, Kind.STDERR: 2}
# The guest may run this far ahead of the log's foreground reader.
AGENT_WINDOW = LARGE_WINDOW

_DISK_RETRY_SECONDS = 1


class Command:
    """A private command has an empty log, because its output goes straight to its client."""

    def __init__(self, directory: Path, record: dict[str, Any], log: OutputLog) -> None:
        self.id = UUID(directory.name)
        self.directory = directory
        self.log = log
        self.has_terminal: bool = record["terminal"]
        self.is_private: bool = record["private"]
        self.keeps_awake: bool = record.get("keeps_awake", True)
        self.foreground = Foreground(self._send, self._acknowledge, is_awaited=record["foreground"])
        # Each of these is called whenever anything about the command changes.
        self.watchers: set[Callable[[], None]] = set()
        self.on_finish: Callable[[Command], None] | None = None
        self.make_room: Callable[[int], bool] = lambda size_bytes: True
        # Why the guest would not start the command.
        self.rejection: HostError | None = None
        self._record = record
        self._link: Link | None = None
        self._channel: Channel | None = None
        self._acknowledged = log.end
        self._is_accepted = True
        self._callers = 0
        self._early_signals: list[int] = []

    @classmethod
    def create(cls, directory: Path, spec: CommandSpec) -> "Command":
        directory.mkdir()
        record = {
            "format": FORMAT,
            "state": "running",
            "began": time.monotonic(),
            "foreground": spec.foreground and not spec.private,
            "queued": spec.queued,
            "private": spec.private,
            "terminal": bool(spec.terminal),
            "keeps_awake": spec.keeps_awake,
        }
        write_record(directory / RECORD, record, durable=False)
        return cls(directory, record, OutputLog(directory, is_new=True))

    @classmethod
    def load(cls, directory: Path) -> "Command | None":
        record = read_record(directory / RECORD, newest_format=FORMAT)
        return cls(directory, record, OutputLog(directory)) if record else None

    @property
    def running(self) -> bool:
        return bool(self._record["state"] == "running")

    @property
    def queued(self) -> bool:
        """Whether the command is waiting to begin. A queued command also counts as `running`."""
        return self.running and self._record["queued"]

    @property
    def unacknowledged_from(self) -> int:
        """The offset from which output must be kept, because the foreground client has not acknowledged it."""
        return min(self.log.end, self.foreground.offset) if self.foreground.is_awaited else self.log.end

    def report(self) -> CommandReport:
        return CommandReport(
            id=self.id,
            state="queued" if self.queued else self._record["state"],
            exit_code=self._record.get("exit_code"),
            seconds=self._record.get("seconds", time.monotonic() - self._record["began"]),
            output_bytes=self._record.get("output_bytes", self.log.end),
            first_offset=self.log.first_offset,
        )

    def leave_queue(self) -> None:
        if self.queued:
            self._record |= {"queued": False, "began": time.monotonic()}
            self._save()
            self._notify()

    def begin(self, link: Link, spec: CommandSpec) -> None:
        """Has the guest start a logged command. `wait_until_accepted` tells whether it did."""
        self.leave_queue()
        self._is_accepted = False
        try:
            self._attach(link, spec.for_agent())
        except HostError as error:
            asyncio.get_running_loop().call_soon(self.reject, error)

    def follow(self, link: Link) -> None:
        """Takes up a command that the guest has been asked to start, by an earlier daemon or by a private client."""
        with contextlib.suppress(LinkClosed):
            if self.is_private:
                await_outcome(link, self.id, self.finish)
                self._bind(link)
            elif self.running:
                self._attach(link, {"operation": "attach"})
                if self._record.get("ends_input"):
                    self._send(Kind.STDIN_END, 0, b"")

    def pause(self) -> None:
        self._record["seconds"] = self.report().seconds
        self._save()

    def resume(self) -> None:
        if "seconds" in self._record:
            self._record["began"] = time.monotonic() - self._record.pop("seconds")
            self._save()

    def copy_to(self, directory: Path) -> None:
        """Copies the command with its output so far, for a copy of its machine, where it has no client."""
        copy_folder(self.directory, directory)
        record = self._record | {"seconds": self.report().seconds, "foreground": False}
        write_record(directory / RECORD, record | {"ends_input": self.foreground.is_awaited}, durable=False)

    async def wait_until_accepted(self) -> None:
        self._callers += 1
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await self.wait_until(lambda: self._is_accepted)
        except TimeoutError:
            raise GuestSilent from None
        finally:
            self._callers -= 1
        if self.rejection:
            raise self.rejection

    async def wait_until(self, condition: Callable[[], bool] = lambda: False) -> None:
        """Also returns when the command ends."""
        changed = asyncio.Event()
        self.watchers.add(changed.set)
        try:
            while self.running and not condition():
                changed.clear()
                await changed.wait()
        finally:
            self.watchers.remove(changed.set)

    def send_signal(self, number: int) -> None:
        """A command that is still queued ends as if the signal had killed it."""
        if self.queued:
            self.finish(Outcome("killed", 128 + number))
        elif self._link:
            self._link.tell("signal", id=self.id.hex, number=number)
        elif self.running and number not in self._early_signals:
            self._early_signals.append(number)

    def reject(self, error: HostError) -> None:
        """Ends a command that cannot begin. If no caller is waiting for the reason, it becomes the output."""
        if not self.running:
            return
        if self._callers:
            self.rejection = error
        else:
            with contextlib.suppress(OSError):
                self.log.append(STREAMS[Kind.STDERR], f"sandglass: {error.message}\n".encode())
        self.finish(Outcome("exited", 125))

    def finish(self, outcome: Outcome = INTERRUPTED) -> None:
        if not self.running:
            return

        seconds = max(min(self.report().seconds, outcome.seconds), 0)
        self._record |= {"state": outcome.state, "exit_code": outcome.exit_code, "seconds": seconds}
        self._record |= {"output_bytes": outcome.output_bytes} if self.is_private else {}
        self._save()
        self.log.close()
        self.foreground.stop()

        if self._channel:
            self._channel.close(for_good=True)
        self._link = self._channel = None
        if self.on_finish:
            self.on_finish(self)
        self._notify()

    def _attach(self, link: Link, request: dict[str, Any]) -> None:
        self._acknowledged = self.log.end
        place = {"id": self.id.hex, "offset": self.log.end, "window": AGENT_WINDOW, "grace_seconds": None}
        self._channel = link.open(request | place, self._on_frame)
        self._bind(link)
        self.foreground.start(on_detach=self._on_detach)

    def _bind(self, link: Link) -> None:
        self._link = link
        while self._early_signals:
            self.send_signal(self._early_signals.pop(0))

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind in OUTPUT_KINDS:
            self._on_output(frame)
        elif frame.kind == Kind.OPENED:
            self._is_accepted = True
        elif frame.kind == Kind.STDIN_ACK:
            self.foreground.on_delivered(frame.offset)
        elif frame.kind == Kind.ERROR and not self._is_accepted:
            self.reject(error_in(frame))
        elif frame.kind in (Kind.EXIT, Kind.ERROR):
            self.finish(outcome_in(frame))
        else:
            raise ProtocolError("a frame that makes no sense for a command")
        self._notify()
        self.log.newest = None

    def _on_output(self, frame: Frame) -> None:
        if frame.offset != self.log.end:
            raise ProtocolError("output out of order")
        if not 0 < len(frame.payload) <= MAX_CHUNK or frame.offset >= self._acknowledged + AGENT_WINDOW:
            raise ProtocolError("output beyond its window")

        try:
            if not self.make_room(len(frame.payload)):
                raise OSError(errno.EDQUOT, "all that the sandbox may keep is output that readers wait for")
            self.log.append(STREAMS[frame.kind], frame.payload)
        except OSError as error:
            self._retry_later(error)
        else:
            self._acknowledge()

    def _retry_later(self, error: OSError) -> None:
        """The agent keeps unacknowledged output, so a full disk delays output but loses none."""
        logger.error("Could not log the output of command %s: %s", self.id, error)
        assert self._channel
        channel = self._channel
        channel.on_frame = lambda frame: None

        def attach_again() -> None:
            channel.close(for_good=False)
            self.follow(channel.link)

        asyncio.get_running_loop().call_later(_DISK_RETRY_SECONDS, attach_again)

    def _acknowledge(self) -> None:
        """Acknowledges output at the foreground client's pace. The log holds many windows, so none is lost unread."""
        if (safe := self.unacknowledged_from) - self._acknowledged >= AGENT_WINDOW // 4:
            self._acknowledged = safe
            self._send(Kind.OUTPUT_ACK, safe, b"")

    def _on_detach(self) -> None:
        self._record["foreground"] = False
        self._save()

    def _save(self) -> None:
        try:
            write_record(self.directory / RECORD, self._record, durable=False)
        except OSError as error:
            logger.error("Could not record command %s: %s", self.id, error)

    def _send(self, kind: Kind, offset: int, payload: bytes) -> None:
        if self._channel:
            if payload:
                self._channel.link.require_room()
            self._channel.send(kind, offset, payload)

    def _notify(self) -> None:
        for watcher in list(self.watchers):
            watcher()
