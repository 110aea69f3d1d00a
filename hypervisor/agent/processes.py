"""Init's duties: reaping every child, and ending whole families of processes."""

import asyncio
import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Iterator

CGROUPS = "/sys/fs/cgroup"


class Reaper:
    def __init__(self) -> None:
        self._callbacks: dict[int, Callable[[int], None]] = {}
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self.reap)

    def watch(self, pid: int, on_exit: Callable[[int], None]) -> None:
        """`on_exit` gets the status as a shell reports it."""
        self._callbacks[pid] = on_exit

    def reap(self) -> bool:
        """Returns whether any child is left."""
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

    async def end_all(self, patience_seconds: float) -> None:
        """Asks every process to end, then makes it."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.kill(-1, number)

            deadline = loop.time() + patience_seconds
            while self.reap() and loop.time() < deadline:
                await asyncio.sleep(0.01)


class Family:
    """A command's process and all of its descendants, held in a cgroup so that `setsid` hides none."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        self._path = f"{CGROUPS}/command-{next(self._numbers)}"
        os.mkdir(self._path)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """What the agent spawns meanwhile is born inside, which spares a slow fork."""
        _join(self._path)
        try:
            yield
        finally:
            _join(CGROUPS)

    def kill(self) -> None:
        with contextlib.suppress(OSError), open(f"{self._path}/cgroup.kill", "wb") as file:
            file.write(b"1")

    def is_empty(self) -> bool:
        try:
            with open(f"{self._path}/cgroup.procs", "rb") as file:
                return not file.read(1)
        except OSError:
            return True

    def dissolve(self) -> None:
        """Waits for children that the command left in the background."""
        if self.is_empty():
            with contextlib.suppress(OSError):
                os.rmdir(self._path)
        else:
            asyncio.get_running_loop().call_later(60, self.dissolve)


def _join(cgroup: str) -> None:
    descriptor = os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY)
    try:
        os.write(descriptor, b"0")
    finally:
        os.close(descriptor)
