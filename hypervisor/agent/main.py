"""The agent's main loop, which answers the daemon and halts when the watchdog says so.

Every module is imported before the sandbox's own files are mounted, so nothing that a user installs, upgrades
or deletes can break the agent.
"""

import asyncio
import concurrent.futures.thread  # noqa: F401 (asyncio would import it too late)
import contextlib
import json
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from . import authorities, drives, files, syscalls, temporary_files, uploads
from .clock import Loop
from .command import Command
from .defaults import DEFAULTS
from .errors import RequestError, describe_error
from .frames import VERSION, Frame, Kind
from .git_port import GitPort
from .gvisor import Gvisor
from .heap import HeapTrimmer
from .identity import set_identity, write_settings
from .image import adapt_image, link_program, make_working_folders
from .layout import SUDO
from .link import Link
from .listeners import list_listeners
from .memory import OutOfMemoryKiller
from .microvm import MicroVM
from .mirror import Mirror
from .processes import CommandCgroup, Reaper
from .shared_input import SharedInput
from .stream import Request, Source, Stream
from .streams import Streams
from .sudo import serve_sudo
from .terminal import Terminal
from .transfers import Download, Upload, clean_up_uploads_later
from .tunnel import Tunnel
from .watches import Watch

HALT_GRACE_SECONDS = 3
OPEN_FILES = 65536


class Agent:
    def __init__(self, machine: MicroVM | Gvisor, loop: Loop) -> None:
        self._loop = loop
        self._machine = machine
        self._link = Link(self._on_frame)
        self._reaper = Reaper()
        self._trimmer = HeapTrimmer()
        self._killer = OutOfMemoryKiller()
        self._git_port = GitPort(self._link.send)
        self._answering: set[asyncio.Task[None]] = set()
        self._halting = asyncio.Event()
        self._freeze: drives.Freeze | None = None
        self._streams = Streams(
            self._link.send,
            {
                "process": self._start_process,
                "mirror": lambda stream, request: Mirror(
                    stream, request, self._streams.find(request["shown"])
                ),
                "port": Tunnel,
                "git": lambda stream, request: Tunnel(stream, request, self._git_port.next_connection()),
                "download": Download,
                "upload": Upload,
                "watch": Watch,
            },
        )
        self._calls: dict[str, Callable[[Request], Awaitable[dict[str, Any]]]] = {
            "ping": self._ping,
            "wake": self._wake,
            "assign": self._assign,
            "freeze_disk": self._freeze_disk,
            "thaw_disk": self._thaw_disk,
            "prepare_save": self._prepare_save,
            "carry_on": self._carry_on,
            "wait": self._streams.outcome_of,
            "signal": self._signal,
            "resize": self._resize,
            "notice": self._notice,
            "trust": self._trust,
            "listeners": lambda request: asyncio.to_thread(list_listeners),
            "add_input": SharedInput(self._streams).add,
            **dict.fromkeys(files.OPERATIONS, self._on_files),
        }

    async def run(self) -> None:
        self._machine.boot(self._link, self._on_order)
        self._loop.add_signal_handler(signal.SIGUSR2, self._halting.set)
        await self._halting.wait()

        self._loop.end_pause()
        self._machine.continue_processes()
        for stream in self._streams:
            stream.source.interrupt()
        await self._reaper.end_all(HALT_GRACE_SECONDS)

        deadline = self._loop.time() + 1
        while self._has_more_to_say() and self._loop.time() < deadline:
            await asyncio.sleep(0.01)
        uploads.clean_up_idle(0, 0)
        self._machine.halt()

    def _has_more_to_say(self) -> bool:
        """The daemon closes a logged command's stream once it has all of the output."""
        return not self._link.is_flushed or any(
            stream.grace_seconds is None
            or (stream.channel and not (stream.last_frame and stream.output.is_all_sent))
            for stream in self._streams
        )

    def _on_order(self, lines: bytes) -> None:
        """The watchdog's orders do not come over the link, so they work while the daemon is down."""
        if b"halt" in lines:
            self._halting.set()
        else:
            self._killer.on_order(lines)

    def _on_frame(self, frame: Frame) -> None:
        self._trimmer.note_activity()
        if frame.kind == Kind.HELLO:
            self._greet(frame)
        elif frame.kind == Kind.OPEN:
            self._open(frame)
        elif frame.kind == Kind.HOLD:
            self._loop.expect_pause()
            self._link.hold()
        elif frame.kind == Kind.RELEASE:
            self._loop.end_pause()
            self._link.release()
        else:
            self._streams.on_frame(frame)

    def _greet(self, hello: Frame) -> None:
        """Answers a new daemon, which knows none of the old one's channels."""
        self._loop.end_pause()
        self._streams.detach_all()
        self._link.drop_unsent()
        self._link.send(Frame(Kind.HELLO, hello.channel, VERSION))

    def _open(self, frame: Frame) -> None:
        try:
            line, _, data = frame.payload.partition(b"\n")
            request = json.loads(line) | {"data": data}
            if self._streams.opens(request["operation"]):
                self._streams.open(frame.channel, request)
            else:
                self._answering.add(call := self._loop.create_task(self._answer(frame.channel, request)))
                call.add_done_callback(self._answering.discard)
        except Exception as error:
            self._link.send(Frame(Kind.ERROR, frame.channel, 0, describe_error(error)))

    async def _answer(self, channel: bytes, request: Request) -> None:
        try:
            result = await self._calls[request["operation"]](request)
            self._link.send(Frame(Kind.EXIT, channel, 0, json.dumps(result).encode()))
        except Exception as error:
            self._link.send(Frame(Kind.ERROR, channel, 0, describe_error(error)))

    def _start_process(self, stream: Stream, request: Request) -> Source:
        if self._halting.is_set():
            raise RequestError("The sandbox is stopping.")
        return (Terminal if request["terminal"] else Command)(stream, request, self._reaper)

    async def _notice(self, request: Request) -> dict[str, Any]:
        for stream in self._streams:
            if isinstance(stream.source, Terminal):
                stream.source.show_notice(request["text"])
        return {}

    async def _trust(self, request: Request) -> dict[str, Any]:
        authorities.trust(request["authority"])
        return {}

    async def _ping(self, request: Request) -> dict[str, Any]:
        return {}

    async def _wake(self, request: Request) -> dict[str, Any]:
        await self._machine.wake(request)
        if not request["for_file_access"]:
            adapt_image(is_default=request["is_default_image"])
        drives.bind_drives([drive["path"] for drive in request["drives"]])
        temporary_files.remove_leftovers()
        write_settings(request["files"])
        CommandCgroup.set_up(self._machine.cgroups, request["processes"])
        self._git_port.open(request["git_port"])
        if self._needs_own_sudo and not request["for_file_access"]:
            serve_sudo(self._reaper, has_setuid=self._machine.has_setuid)
        if request["sandbox"]:
            self._become(request["sandbox"])
        return {}

    @property
    def _needs_own_sudo(self) -> bool:
        return not (DEFAULTS.is_default_image and self._machine.has_setuid)

    def _become(self, sandbox: Request) -> None:
        """Does what depends on which sandbox this machine is."""
        DEFAULTS.take(environment := sandbox["environment"])
        if not sandbox["identity"]:
            return
        set_identity(**sandbox["identity"])
        if environment["is_for_build"]:
            return
        make_working_folders()
        if self._needs_own_sudo:
            link_program("sudo", SUDO)
        if environment["has_docker"]:
            with contextlib.suppress(OSError, RequestError):
                self._machine.start_docker()

    async def _assign(self, request: Request) -> dict[str, Any]:
        """Gives a sandbox's identity and the current time to a machine that has been waiting in the warm pool."""
        self._machine.set_clock(request["time"])
        # The reply leaves in the next turn of the loop. This runs straight after it and before any later request, so
        # it overlaps with the portal recording the start.
        self._loop.call_soon(self._loop.call_soon, self._become, request["sandbox"])
        return {}

    async def _freeze_disk(self, request: Request) -> dict[str, Any]:
        # The host's copy of the disk must not contain a partial upload.
        await asyncio.to_thread(uploads.clean_up_idle, 0)
        self._freeze = await asyncio.to_thread(self._machine.freeze_disk, request["slot"])
        return {}

    async def _thaw_disk(self, request: Request) -> dict[str, Any]:
        if self._freeze:
            self._freeze.end()
        return {}

    async def _prepare_save(self, request: Request) -> dict[str, Any]:
        """Flushes the disks, so that they are whole even without the memory. `carry_on` always follows."""
        self._machine.stop_processes()
        await asyncio.to_thread(os.sync)
        return {"obstacle": await asyncio.to_thread(self._machine.find_obstacle_to_saving)}

    async def _carry_on(self, request: Request) -> dict[str, Any]:
        """Follows a save, in the machine that was saved or in one that was restored from it."""
        try:
            self._machine.catch_up(request)
            if request["inherited"] is not None:
                self._streams.inherit(request["inherited"])
            elif request["detaches"]:
                self._streams.detach_all()
            if sandbox := request["sandbox"]:
                DEFAULTS.take(sandbox["environment"])
                set_identity(**sandbox["identity"])
                make_working_folders()
        finally:
            self._machine.continue_processes()
        return {}

    async def _signal(self, request: Request) -> dict[str, Any]:
        self._streams.find(request["id"]).source.send_signal(request["number"])
        return {}

    async def _resize(self, request: Request) -> dict[str, Any]:
        self._streams.find(request["id"]).source.resize(request["rows"], request["columns"])
        return {}

    async def _on_files(self, request: Request) -> dict[str, Any]:
        try:
            return await asyncio.to_thread(files.perform, request)
        finally:
            clean_up_uploads_later()


async def _serve(loop: Loop) -> None:
    await Agent(Gvisor() if sys.argv[1] == "gvisor" else MicroVM(), loop).run()


def main() -> None:
    # Rename the process so that `pkill python` misses it. Remove Python's SIGINT handler, because the kernel
    # protects init only from signals that have no handler.
    syscalls.set_process_name("sandglass-agent")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    os.umask(0o022)
    syscalls.trim_heap()
    asyncio.set_event_loop(loop := Loop())
    loop.run_until_complete(_serve(loop))
