"""One command as the host sees it: its log, its outcome, and flow control for its client."""

import asyncio
import contextlib
import errno
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.agent.frames import (
    INPUT_WINDOW,
    MAX_CHUNK,
    OUTPUT_WINDOW,
    TERMINAL_WINDOW,
    Frame,
    Kind,
    ProtocolError,
)
from hypervisor.commands.log import OutputLog
from hypervisor.machines.link import Link, parse_json_object
from hypervisor.protocol.messages import CommandReport, CommandSpec, CommandState
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)

FORMAT = 1
RECORD = "command.json"
# How long a foreground command waits for a disconnected client before it continues detached.
GRACE_SECONDS = 60
TERMINAL_GRACE_SECONDS = 900
STREAMS = {Kind.STDOUT: 1, Kind.STDERR: 2}

_DISK_RETRY_SECONDS = 1


class Command:
    def __init__(self, directory: Path, record: dict[str, Any]) -> None:
        self.id = UUID(directory.name)
        self.log = OutputLog(directory)
        self.input_delivered = 0
        self.input_sent = 0
        self.is_terminal: bool = record["terminal"]
        self.is_private: bool = record["private"]
        self._is_resumable: bool = record.get("resumable", True)
        # Counts a terminal's clients. Each new client takes the terminal over from the previous one.
        self.turn = 0
        self.directory = directory
        self._record = record
        self._link: Link | None = None
        self.on_finish: Callable[[Command], None] | None = None
        self.make_room: Callable[[int], bool] = lambda size_bytes: True
        self._acknowledged = self.log.end
        self._client_offset = 0
        self._clients = 0
        self._grace: asyncio.TimerHandle | None = None
        self._awaiting_resend = False
        self._watchers: set[asyncio.Event] = set()

    @classmethod
    def create(cls, directory: Path, spec: CommandSpec) -> "Command":
        directory.mkdir(parents=True)
        record = {
            "format": FORMAT,
            "state": "running",
            "began": time.monotonic(),
            "foreground": spec.foreground,
            "queued": spec.queued,
            "private": spec.private,
            "resumable": spec.resumable,
            "terminal": bool(spec.terminal),
        }
        write_record(directory / RECORD, record, durable=False)
        return cls(directory, record)

    @classmethod
    def load(cls, directory: Path) -> "Command | None":
        record = read_record(directory / RECORD, newest_format=FORMAT)
        return cls(directory, record) if record else None

    @property
    def running(self) -> bool:
        return bool(self._record["state"] == "running")

    @property
    def queued(self) -> bool:
        """Whether the command is waiting to begin. A queued command also counts as `running`."""
        return self.running and self._record["queued"]

    @property
    def is_being_read(self) -> bool:
        return bool(self._watchers)

    @property
    def unacknowledged_from(self) -> int:
        """The offset from which output must be kept, because the foreground client has not acknowledged it."""
        # A terminal's program keeps running while no client is connected.
        waits_for_client = (
            self._clients if self.is_terminal and self._is_resumable else self._record["foreground"]
        )
        return min(self.log.end, self._client_offset) if waits_for_client else self.log.end

    def report(self) -> CommandReport:
        return CommandReport(
            id=self.id,
            state="queued" if self.queued else self._record["state"],
            exit_code=self._record.get("exit_code"),
            seconds=self._record.get("seconds", time.monotonic() - self._record["began"]),
            output_bytes=self.log.end,
            first_offset=self.log.first_offset,
        )

    def begin(self, link: Link) -> None:
        if self.queued:
            self._record |= {"queued": False, "began": time.monotonic()}
            self._save()
        self.bind(link)

    def fail(self, message: str) -> None:
        """Ends a command that cannot begin, and logs the reason as its output, since no caller is waiting."""
        self.log.append(STREAMS[Kind.STDERR], f"sandglass: {message}\n".encode())
        self.finish("exited", 125)

    def bind(self, link: Link) -> None:
        self._link = link
        link.listeners[self.id.bytes] = self._on_frame
        self._await_client()
        self._wake_watchers()

    def request_resend(self) -> None:
        """Asks the agent to resend the output that follows the end of the log."""
        self._acknowledged = self.log.end
        self._send(Kind.RESEND, self.log.end)

    async def send_signal(self, number: int) -> None:
        await self._signal_agent("signal", number)

    async def resize(self, rows: int, columns: int) -> None:
        if self._link:
            await self._link.call("resize", command=self.id.hex, rows=rows, columns=columns)

    async def send_input(self, offset: int, data: bytes) -> None:
        end = offset + len(data)
        await self._until(lambda: self._link is not None and end <= self.input_delivered + INPUT_WINDOW)
        self._send(Kind.STDIN, offset, data)
        self.input_sent = max(self.input_sent, end)

    async def end_input(self) -> None:
        await self._until(lambda: self._link is not None)
        self._send(Kind.STDIN_END)

    @contextlib.contextmanager
    def watched(self) -> Iterator[asyncio.Event]:
        """Yields an event that is set whenever anything about the command changes."""
        changed = asyncio.Event()
        self._watchers.add(changed)
        try:
            yield changed
        finally:
            self._watchers.remove(changed)

    @contextlib.contextmanager
    def in_foreground(self, offset: int) -> Iterator[None]:
        """Wraps the connection of the foreground client, which is the one that started the command."""
        self._clients += 1
        self.turn += 1
        self._wake_watchers()
        self._cancel_grace()
        self.acknowledge_from_client(offset)
        try:
            yield
        finally:
            self._clients -= 1
            if self._is_resumable:
                self._await_client()
                self._acknowledge()
            else:
                self._detach()

    def acknowledge_from_client(self, offset: int) -> None:
        self._client_offset = max(self._client_offset, offset)
        self._acknowledge()

    async def wait(self) -> None:
        await self._until(lambda: False)

    def finish(self, state: CommandState, exit_code: int | None = None, seconds: float = math.inf) -> None:
        """Records the outcome. `seconds` is the guest's measure, which is shorter if the daemon was down at the end."""
        if not self.running:
            return

        seconds = max(min(time.monotonic() - self._record["began"], seconds), 0)
        self._record |= {"state": state, "exit_code": exit_code, "seconds": seconds}
        self._save()
        self.log.close()
        self._cancel_grace()

        self._send(Kind.RELEASE)
        if self._link:
            del self._link.listeners[self.id.bytes]
            self._link = None
        if self.on_finish:
            self.on_finish(self)
        self._wake_watchers()

    async def _signal_agent(self, operation: str, number: int) -> None:
        """Has the agent signal the command. A command that is still queued ends as if the signal had killed it."""
        if self.queued:
            self.finish("killed", 128 + number)
        await self._until(lambda: self._link is not None)
        if self._link:
            await self._link.call(operation, command=self.id.hex, number=number)

    async def _until(self, condition: Callable[[], bool]) -> None:
        with self.watched() as changed:
            while self.running and not condition():
                changed.clear()
                await changed.wait()

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind == Kind.STDIN_ACK:
            self.input_delivered = frame.offset
        elif frame.offset != self.log.end:
            # Frames that were in flight when a resend was requested arrive twice.
            if frame.offset > self.log.end and not self._awaiting_resend:
                raise ProtocolError("output out of order")
        elif frame.kind in STREAMS:
            self._on_output(frame)
        elif frame.kind == Kind.EXIT:
            self._on_exit(frame)
        self._wake_watchers()

    def _on_output(self, frame: Frame) -> None:
        if not 0 < len(frame.payload) <= MAX_CHUNK or frame.offset > self._acknowledged + OUTPUT_WINDOW:
            raise ProtocolError("output beyond its window")

        try:
            if not self.make_room(len(frame.payload)):
                raise OSError(errno.EDQUOT, "all that the sandbox may keep is output that readers wait for")
            self.log.append(STREAMS[frame.kind], frame.payload)
        except OSError as error:
            # The agent keeps unacknowledged output, so a full disk delays output but loses none.
            logger.error("Could not log the output of command %s: %s", self.id, error)
            self._awaiting_resend = True
            asyncio.get_running_loop().call_later(_DISK_RETRY_SECONDS, self.request_resend)
            return

        self._awaiting_resend = False
        self._acknowledge()

    def _on_exit(self, frame: Frame) -> None:
        outcome = parse_json_object(frame.payload)
        seconds = told if isinstance(told := outcome.get("seconds"), float) and told >= 0 else math.inf
        match outcome:
            case {"state": "interrupted"}:
                self.finish("interrupted")
            case {"state": "timed_out"}:
                self.finish("timed_out", 124, seconds)
            case {"state": "exited" | "killed" as state, "exit_code": int(code)} if 0 <= code <= 255:
                self.finish(state, int(code), seconds)
            case _:
                raise ProtocolError("an outcome that makes no sense")

    def _acknowledge(self) -> None:
        """Acknowledges output to the agent at the client's pace.

        The log holds many windows, so no unread output is lost.
        """
        safe = self.unacknowledged_from
        if safe - self._acknowledged >= (TERMINAL_WINDOW if self.is_terminal else OUTPUT_WINDOW) // 4:
            self._acknowledged = safe
            self._send(Kind.OUTPUT_ACK, safe)
        if not self._is_resumable:
            self._drop_delivered()

    def _drop_delivered(self) -> None:
        """Deletes delivered output. A connected client keeps the last segment, or each key would create a file."""
        before = (
            min(self.unacknowledged_from, self.log.end - 1) if self._clients else self.unacknowledged_from
        )
        with contextlib.suppress(OSError):
            while self.log.drop_oldest(before=before):
                pass

    def _await_client(self) -> None:
        if self.running and self._record["foreground"] and not self._clients and not self.queued:
            self._cancel_grace()
            seconds = TERMINAL_GRACE_SECONDS if self.is_terminal and self._is_resumable else GRACE_SECONDS
            self._grace = asyncio.get_running_loop().call_later(seconds, self._detach)

    def _detach(self) -> None:
        self._record["foreground"] = False
        if self.running:
            self._save()
            self._send(Kind.STDIN_END)
            if self.is_private:
                hanging_up = self._signal_agent("hang_up", signal.SIGHUP.value)
                self._hanging_up = asyncio.gather(hanging_up, return_exceptions=True)
        self._acknowledge()

    def _cancel_grace(self) -> None:
        if self._grace:
            self._grace.cancel()

    def _save(self) -> None:
        try:
            write_record(self.directory / RECORD, self._record, durable=False)
        except OSError as error:
            logger.error("Could not record command %s: %s", self.id, error)

    def _send(self, kind: Kind, offset: int = 0, payload: bytes = b"") -> None:
        if self._link:
            self._link.send(Frame(kind, self.id.bytes, offset, payload))

    def _wake_watchers(self) -> None:
        for watcher in self._watchers:
            watcher.set()
