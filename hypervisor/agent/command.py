"""One command, from its start to its outcome."""

import asyncio
import contextlib
import errno
import fcntl
import json
import os
import signal
from typing import Any

from .errors import Refused
from .frames import MAX_CHUNK, Kind
from .pipes import Input, Output, Send
from .processes import CommandCgroup, Reaper
from .spawn import find_directory, find_user, spawn

_EXHAUSTED = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_PATIENCE_FOR_KILLED_SECONDS = 5


class Command:
    def __init__(self, channel: bytes, request: dict[str, Any], send: Send, reaper: Reaper) -> None:
        user = find_user(request["user"])
        cwd = find_directory(request["cwd"])

        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._cgroup = CommandCgroup()
        self._pid: int | None = None
        self._ended_by: str | None = None
        self._timer: asyncio.TimerHandle | None = None

        stdin, stdout, stderr = self._connect(channel, request, send, user.pw_uid)
        try:
            with self._cgroup.entered():
                streams = (stdin, stdout, stderr)
                self._pid = spawn(request["argv"], user=user, cwd=cwd, env=request["env"], streams=streams)
        except OSError as error:
            self._fail_as_a_shell_would(request["argv"][0], error, stderr)
            return
        finally:
            for descriptor in (stdin, stdout, stderr):
                os.close(descriptor)

        reaper.watch(self._pid, self._on_exit)
        if request["timeout_seconds"] is not None:
            self._timer = self._loop.call_later(request["timeout_seconds"], self._kill, "timed_out")

    def _connect(
        self, channel: bytes, request: dict[str, Any], send: Send, owner: int
    ) -> tuple[int, int, int]:
        """Sets `input` and `output`, and returns the process's ends of them."""
        stdin, feed = _pipe(owner) if request["stdin"] else (os.open(os.devnull, os.O_RDONLY), None)
        (from_stdout, stdout), (from_stderr, stderr) = _pipe(owner), _pipe(owner)
        self.input = Input(channel, send, feed)
        self.output = Output(
            channel, send, {from_stdout: Kind.STDOUT, from_stderr: Kind.STDERR}, gathers=True
        )
        return stdin, stdout, stderr

    def send_signal(self, number: int) -> None:
        """SIGKILL ends every descendant. Other signals go to the process group, as a terminal's do."""
        if number == signal.SIGKILL:
            self._kill("killed")
        elif self._pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, number)

    def interrupt(self) -> None:
        """Notes that the machine is halting, so the signal that follows is not taken for the outcome."""
        self._ended_by = self._ended_by or "interrupted"

    def _kill(self, cause: str) -> None:
        if self._pid is not None:
            self._ended_by = cause
            self._cgroup.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)

    def _fail_as_a_shell_would(self, program: str, error: OSError, stderr: int) -> None:
        if error.errno in _EXHAUSTED:
            self.input.close()
            self._cgroup.dissolve()
            raise Refused(f"The sandbox cannot start a process: {error.strerror}.") from error

        missing = error.errno == errno.ENOENT
        os.write(
            stderr, os.fsencode(f"{program[:4096]}: {'command not found' if missing else error.strerror}\n")
        )
        self._loop.call_soon(self._on_exit, 127 if missing else 126)

    def _on_exit(self, exit_code: int) -> None:
        self._pid = None
        self.input.close()
        if self._timer:
            self._timer.cancel()
        self._finish(exit_code, self._loop.time() + _PATIENCE_FOR_KILLED_SECONDS)

    def _finish(self, exit_code: int, deadline: float, pause: float = 0.005) -> None:
        # Whoever hears that a command was killed must find none of it left.
        if self._ended_by in ("timed_out", "killed") and not self._cgroup.is_empty():
            self._cgroup.kill()
            if self._loop.time() < deadline:
                self._loop.call_later(pause, self._finish, exit_code, deadline, min(pause * 2, 1))
                return

        seconds = self._loop.time() - self._began
        outcome = {"state": self._ended_by or "exited", "exit_code": exit_code, "seconds": seconds}
        self.output.finish(json.dumps(outcome).encode())
        self._cgroup.dissolve()


def _pipe(owner: int) -> tuple[int, int]:
    reader, writer = os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, MAX_CHUNK)
    if owner:
        # Opening /dev/stdout is checked against the pipe's owner.
        os.fchown(reader, owner, -1)
    return reader, writer
