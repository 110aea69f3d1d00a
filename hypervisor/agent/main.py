"""The agent's main loop, which answers the daemon and halts when the watchdog says so.

Every module is imported before the sandbox's own files are mounted, so nothing that a user installs, upgrades
or deletes can break the agent.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401 (asyncio would import it too late)
import json
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from . import drives, files, syscalls, temporary_files, uploads
from .command import Command
from .downloads import Downloads
from .errors import RequestError
from .frames import RAW, VERSION, Frame, Kind
from .git_port import GitPort
from .gvisor import Gvisor
from .identity import set_identity, write_settings
from .link import Link
from .memory import OutOfMemoryKiller
from .microvm import MicroVM
from .processes import CommandCgroup, Reaper
from .terminal import Terminal
from .tunnel import Tunnel, connect

HALT_GRACE_SECONDS = 3
OPEN_FILES = 65536


class Agent:
    def __init__(self, machine: MicroVM | Gvisor) -> None:
        self._loop = asyncio.get_running_loop()
        self._machine = machine
        self._link = Link(self._on_frame)
        self._reaper = Reaper()
        self._killer = OutOfMemoryKiller()
        self._git_port = GitPort(self._link.send)
        self._commands: dict[bytes, Command | Tunnel] = {}
        self._calls: set[asyncio.Task[None]] = set()
        self._halting = asyncio.Event()
        self._paused: drives.Pause | None = None
        self._upload_cleanup: asyncio.Task[None] | None = None
        downloads = Downloads()
        self._operations: dict[str, Callable[[dict[str, Any]], Awaitable[dict[str, Any] | bytes]]] = {
            "ping": self._ping,
            "wake": self._wake,
            "assign": self._assign,
            "pause": self._pause,
            "resume": self._resume,
            "exec": self._exec,
            "signal": self._signal,
            "hang_up": self._hang_up,
            "resize": self._resize,
            **dict.fromkeys(files.OPERATIONS, self._on_files),
            "begin_download": downloads.begin,
            "read_download": downloads.read,
        }

    async def run(self) -> None:
        self._machine.boot(self._link)
        self._loop.add_signal_handler(signal.SIGUSR2, self._halting.set)
        self._loop.add_reader(sys.stdin.fileno(), self._on_console)
        await self._halting.wait()

        for command in self._commands.values():
            command.interrupt()
        await self._reaper.end_all(HALT_GRACE_SECONDS)

        # Give the daemon a moment to collect the remaining output. It releases each command when it has all of it.
        deadline = self._loop.time() + 1
        while self._commands and self._loop.time() < deadline:
            await asyncio.sleep(0.01)
        uploads.clean_up_idle(0, 0)
        self._machine.halt()

    def _on_console(self) -> None:
        """Reads a message from the watchdog. These arrive on standard input, so they work while the daemon is down."""
        line = os.read(sys.stdin.fileno(), 4096)
        if not line or b"halt" in line:
            self._loop.remove_reader(sys.stdin.fileno())
            self._halting.set()
        else:
            self._killer.on_console(line)

    def _on_frame(self, frame: Frame) -> None:
        if frame.kind == Kind.HELLO:
            self._greet(frame)
        elif frame.kind == Kind.CALL:
            self._begin(self._answer(frame))
        elif command := self._commands.get(frame.channel):
            self._on_command_frame(command, frame)
        elif frame.kind == Kind.RESEND:
            self._begin(self._resend_after(set(self._calls), frame))

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        self._calls.add(call := self._loop.create_task(work))
        call.add_done_callback(self._calls.discard)

    async def _resend_after(self, calls: set[asyncio.Task[None]], frame: Frame) -> None:
        """Answers a RESEND for an unknown command, once the calls in progress have finished.

        One of those calls may be about to start the command. If none does, the command never reached the
        agent.
        """
        await asyncio.gather(*calls, return_exceptions=True)
        if command := self._commands.get(frame.channel):
            self._on_command_frame(command, frame)
        else:
            self._link.send(Frame(Kind.EXIT, frame.channel, frame.offset, b'{"state": "interrupted"}'))

    def _on_command_frame(self, command: Command | Tunnel, frame: Frame) -> None:
        match frame.kind:
            case Kind.OUTPUT_ACK:
                command.output.acknowledge(frame.offset)
            case Kind.STDIN:
                command.input.receive(frame.offset, frame.payload)
            case Kind.STDIN_END:
                command.input.end()
            case Kind.RESEND:
                self._link.send(Frame(Kind.STDIN_ACK, frame.channel, command.input.delivered))
                command.output.resume(frame.offset)
            case Kind.RELEASE:
                del self._commands[frame.channel]

    def _greet(self, hello: Frame) -> None:
        """Answers a new daemon. Output is muted until that daemon asks for each command's, from the end of its log."""
        for command in self._commands.values():
            command.output.muted = True
        self._link.drop_unsent()
        self._link.send(Frame(Kind.HELLO, hello.channel, VERSION))

    async def _answer(self, call: Frame) -> None:
        line, _, data = call.payload.partition(b"\n")
        request = json.loads(line) | {"data": data}
        try:
            result = await self._operations[request["operation"]](request)
            if isinstance(result, bytes):
                self._link.send(Frame(Kind.REPLY, call.channel, RAW, result))
                return
            reply = {"result": result}
        except RequestError as error:
            reply = {"error": {"code": error.code, "message": str(error)}}
        except Exception as error:
            reply = {"error": {"code": "guest_error", "message": f"The sandbox's agent failed: {error}"}}
        self._link.send(Frame(Kind.REPLY, call.channel, 0, json.dumps(reply).encode()))

    async def _ping(self, request: dict[str, Any]) -> dict[str, Any]:
        return {}

    async def _wake(self, request: dict[str, Any]) -> dict[str, Any]:
        await self._machine.wake(request)
        drives.bind_drives([drive["path"] for drive in request["drives"]])
        temporary_files.remove_leftovers()
        if request["identity"]:
            set_identity(**request["identity"])
        write_settings(request["files"])
        CommandCgroup.set_up(self._machine.cgroups, request["processes"])
        self._git_port.open(request["git_port"])
        return {}

    async def _assign(self, request: dict[str, Any]) -> dict[str, Any]:
        """Gives a sandbox's identity and the current time to a machine that has been waiting in the warm pool."""
        self._machine.set_clock(request["time"])
        # This runs after the reply and before any later request, so it overlaps with the portal recording the
        # start.
        self._loop.call_soon(lambda: set_identity(**request["identity"]))
        return {}

    async def _pause(self, request: dict[str, Any]) -> dict[str, Any]:
        # The host's copy of the disk must not contain a partial upload.
        await asyncio.to_thread(uploads.clean_up_idle, 0)
        self._paused = await asyncio.to_thread(self._machine.pause, request["slot"])
        return {}

    async def _resume(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._paused:
            self._paused.end()
        return {}

    async def _exec(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._halting.is_set():
            raise RequestError("The sandbox is stopping.")

        channel = bytes.fromhex(request["command"])
        if channel in self._commands:
            return {}
        # This key is the wire name of `CommandSpec.accepts_git_connection`.
        if request["answers_knock"]:
            self._commands[channel] = Tunnel(channel, self._git_port.next_connection(), self._link.send)
        elif request["connect"]:
            self._commands[channel] = Tunnel(channel, await connect(*request["connect"]), self._link.send)
        else:
            kind = Terminal if request["terminal"] else Command
            self._commands[channel] = kind(channel, request, self._link.send, self._reaper)
        return {}

    async def _resize(self, request: dict[str, Any]) -> dict[str, Any]:
        if isinstance(terminal := self._commands.get(bytes.fromhex(request["command"])), Terminal):
            terminal.resize(request["rows"], request["columns"])
        return {}

    async def _on_files(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return await asyncio.to_thread(files.perform, request)
        finally:
            if uploads.any_in_progress() and (self._upload_cleanup is None or self._upload_cleanup.done()):
                self._upload_cleanup = self._loop.create_task(self._clean_up_uploads())

    async def _clean_up_uploads(self) -> None:
        """Cleans up idle uploads on the agent's own timer, because an upload may have stalled when the daemon died."""
        while uploads.any_in_progress():
            await asyncio.sleep(1)
            await asyncio.to_thread(uploads.clean_up_idle)

    async def _hang_up(self, request: dict[str, Any]) -> dict[str, Any]:
        if command := self._commands.get(bytes.fromhex(request["command"])):
            command.hang_up()
        return {}

    async def _signal(self, request: dict[str, Any]) -> dict[str, Any]:
        if command := self._commands.get(bytes.fromhex(request["command"])):
            command.send_signal(request["number"])
        return {}


async def _serve() -> None:
    await Agent(Gvisor() if sys.argv[1] == "gvisor" else MicroVM()).run()


def main() -> None:
    # Rename the process so that `pkill python` misses it. Remove Python's SIGINT handler, because the kernel
    # protects init only from signals that have no handler.
    syscalls.set_process_name("sandglass-agent")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    os.umask(0o022)
    asyncio.run(_serve())
