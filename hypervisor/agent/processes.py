"""The duties of init: reaping every child, and killing a process together with its descendants."""

import asyncio
import contextlib
import itertools
import os
import select
import signal
from collections.abc import Callable, Iterator

CGROUPS = "/sys/fs/cgroup"


class Reaper:
    def __init__(self) -> None:
        self._callbacks: dict[int, Callable[[int], None]] = {}
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self.reap)

    def watch(self, pid: int, on_exit: Callable[[int], None]) -> None:
        """Calls `on_exit` when the process ends, with the exit status that a shell would report."""
        self._callbacks[pid] = on_exit

    def reap(self) -> bool:
        """Reaps the children that have exited, and returns whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True

            if on_exit := self._callbacks.pop(pid, None):
                code = os.waitstatus_to_exitcode(status)
                on_exit(code if code >= 0 else 128 - code)

    async def end_all(self, grace_seconds: float) -> None:
        """Sends SIGTERM to every process, and SIGKILL to those that are left after the grace period."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.kill(-1, number)

            deadline = loop.time() + grace_seconds
            while self.reap() and loop.time() < deadline:
                await asyncio.sleep(0.01)


class CommandCgroup:
    """The cgroup that holds a command's process and all its descendants, including those that call `setsid`."""

    _numbers = itertools.count()
    _root = CGROUPS
    _max_processes = 0
    _counts_kills = False
    _all: "set[CommandCgroup]" = set()
    # Empty cgroups are used again, because gVisor never frees the 10 KB of one that is removed.
    _spare_paths: list[str] = []

    @classmethod
    def set_up(cls, root: str, max_processes: int) -> None:
        """Creates the parent cgroup with twice one command's process limit, so another command can end a fork bomb."""
        cls._root, cls._max_processes = root, max_processes
        os.mkdir(f"{root}/commands")
        if os.path.exists(f"{root}/cgroup.subtree_control"):
            _write(f"{root}/cgroup.subtree_control", "+pids +memory")
            _write(f"{root}/commands/cgroup.subtree_control", "+pids +memory")
            cls._counts_kills = True
            cls._watch_kills(os.open(f"{root}/commands/memory.events", os.O_RDONLY))
        _write(f"{root}/commands/pids.max", max_processes * 2)

    @classmethod
    def _watch_kills(cls, events: int) -> None:
        """Watches for out-of-memory kills. The file signals a change with EPOLLPRI, which asyncio cannot wait for."""
        changes = select.epoll()
        changes.register(events, select.EPOLLPRI)

        def on_change() -> None:
            os.pread(events, 4096, 0)
            changes.poll(0)
            for cgroup in cls._all:
                cgroup.report_kernel_kills()

        asyncio.get_running_loop().add_reader(changes, on_change)

    @classmethod
    def report_kill_of(cls, pid: int) -> None:
        """Notifies the command that owns `pid`, which the agent is about to kill for lack of memory."""
        if cgroup := cls.of(pid):
            cgroup.on_out_of_memory()

    @classmethod
    def of(cls, pid: int) -> "CommandCgroup | None":
        """Returns the cgroup of the running command that the process belongs to."""
        return next((cgroup for cgroup in cls._all if pid in cgroup.members()), None)

    def __init__(self) -> None:
        self._path = self._take_spare() or self._make()
        self._kills = 0
        # Called when one of the command's processes is killed for lack of memory.
        self.on_out_of_memory: Callable[[], None] = lambda: None
        # Called once the command and all its background processes have ended.
        self.on_released: Callable[[], None] = lambda: None
        # Kills from an earlier use are not this command's.
        self.report_kernel_kills()
        self._all.add(self)

    def _take_spare(self) -> str | None:
        while self._spare_paths:
            with contextlib.suppress(OSError):
                _write(f"{(path := self._spare_paths.pop())}/pids.max", self._max_processes)
                return path
        return None

    def _make(self) -> str:
        os.mkdir(path := f"{self._root}/commands/{next(self._numbers)}")
        _write(f"{path}/pids.max", self._max_processes)
        return path

    def report_kernel_kills(self) -> None:
        """Reports new out-of-memory kills, which Linux counts in `memory.events`. gVisor has no such file."""
        if not self._counts_kills:
            return
        with contextlib.suppress(OSError), open(f"{self._path}/memory.events", "rb") as file:
            before, self._kills = self._kills, int(dict(map(bytes.split, file))[b"oom_kill"])
            if self._kills > before:
                self.on_out_of_memory()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the agent into the cgroup, so a process spawned in the block starts there without a slow fork."""
        _write(f"{self._path}/cgroup.procs", 1)
        try:
            yield
        finally:
            _write(f"{self._root}/cgroup.procs", 1)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if os.path.exists(f"{self._path}/cgroup.kill"):
                _write(f"{self._path}/cgroup.kill", 1)
                return

            _write(f"{self._path}/pids.max", 0)
            for pid in self.members():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def members(self) -> set[int]:
        with contextlib.suppress(OSError), open(f"{self._path}/cgroup.procs", "rb") as file:
            return set(map(int, file.read().split())) - {0, 1}
        return set()

    def is_empty(self) -> bool:
        try:
            with open(f"{self._path}/cgroup.procs", "rb") as file:
                return not file.read(1)
        except OSError:
            return True

    def release_when_empty(self) -> None:
        """Gives the cgroup up. While the command's background processes still run, it tries again every minute."""
        self._all.discard(self)
        if self.is_empty():
            self._spare_paths.append(self._path)
            self.on_released()
        else:
            asyncio.get_running_loop().call_later(60, self.release_when_empty)


def _write(path: str, value: object) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    finally:
        os.close(descriptor)
