"""Runs one command in the guest, and reports its output and outcome."""

import asyncio
import contextlib
import errno
import fcntl
import os
import signal

from .defaults import DEFAULTS
from .errors import RequestError
from .frames import Kind
from .layout import TOOLS
from .masks import secrets_in
from .pipes import PIPE_BYTES, PipeReader, PipeWriter
from .processes import CommandCgroup, Reaper
from .profiles import TOO_SLOW, ProfileReader, for_login_shell, has_own_profile, login_shell
from .spawn import find_directory, spawn
from .stream import Request, Source, Stream

_EXHAUSTED = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_HARMLESS_SIGNALS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_KILL_TIMEOUT_SECONDS = 5
OUT_OF_MEMORY = (
    b"sandglass: The sandbox ran out of memory, so a process of this command was killed. "
    b"A larger size has more."
)


class Command(Source):
    def __init__(self, stream: Stream, request: Request, reaper: Reaper) -> None:
        self._stream = stream
        # Whether anyone may add to the input, since no client is attached to send it.
        self.has_shared_input: bool = request["stdin"] and not request["foreground"]
        self._user = DEFAULTS.account(request["user"])
        self._cwd = find_directory(request["cwd"], request["user"])
        self._argv, self._variables, self._reaper = request["argv"], request["env"], reaper
        self._uses_tools: bool = request["uses_tools"]
        if request["is_for_shell"]:
            self._argv = [DEFAULTS.shell(), *self._argv[1:]]

        self._loop = asyncio.get_running_loop()
        self._began = self._loop.time()
        self._cgroup = CommandCgroup()
        self._cgroup.on_out_of_memory = self._on_out_of_memory
        self._pid: int | None = None
        self._ended_by: str | None = None
        self._timer: asyncio.TimerHandle | None = None
        # No process exists until the shell profile has been read. A signal before then cancels the start.
        self._profile: ProfileReader | None = None
        self._cancelled_by = 0

        self._writer: PipeWriter | None = None
        self._descriptors = self._connect(request, self._user.uid)
        try:
            self._begin(request["uses_profile"])
        except OSError as error:
            if error.errno in _EXHAUSTED:
                self._close_descriptors()
                self._close_pipes()
                self._cgroup.release_when_empty()
                raise RequestError(f"The sandbox cannot start a process: {error.strerror}.") from error
            self._fail_as_a_shell_would(error)

        stream.begin(expects_output=request["foreground"] and not request["terminal"])
        if request["input"] is not None:
            stream.input.receive(0, os.fsencode(request["input"]))
            stream.input.end()
        if request["timeout_seconds"] is not None:
            self._timer = self._loop.call_later(request["timeout_seconds"], self._kill, "timed_out")

    @property
    def takes_input(self) -> bool:
        return bool(self._writer and self._writer.is_open and not self._stream.input.has_ended)

    def _begin(self, uses_profile: bool) -> None:
        environment = DEFAULTS.environment_of(self._user, self._cwd) | self._variables
        if uses_profile and self._argv[1:] == ["--login"]:
            self._argv = login_shell(self._argv[0])
            environment = for_login_shell(environment)
        elif uses_profile and has_own_profile(self._user):
            # A sandbox without a shell has no profile to read, but may still be able to run the command.
            with contextlib.suppress(OSError):
                self._profile = ProfileReader(
                    self._user, self._cwd, environment, self._reaper, self._on_profile
                )
                return
        self._spawn(environment)

    def _on_profile(self, exported: dict[str, str]) -> None:
        assert self._profile
        self._cgroup.on_released = self._profile.close
        if self._profile.has_timed_out:
            self._reader.add_notice(Kind.STDERR, TOO_SLOW)
        self._profile = None
        if self._cancelled_by:
            self._close_descriptors()
            self._on_exit(128 + self._cancelled_by)
            return

        try:
            self._spawn(DEFAULTS.environment_of(self._user, self._cwd) | exported | self._variables)
        except OSError as error:
            self._fail_as_a_shell_would(error)

    def _spawn(self, environment: dict[str, str]) -> None:
        if self._uses_tools:
            environment = _with_tools(environment)
        with self._cgroup.entered():
            self._pid = spawn(
                self._argv, user=self._user, cwd=self._cwd, environment=environment, streams=self._descriptors
            )
        self._close_descriptors()
        self._reaper.watch(self._pid, self._on_exit)

    def _close_descriptors(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _connect(self, request: Request, owner: int) -> tuple[int, int, int]:
        """Connects the stream, and returns the process's stdin, stdout and stderr descriptors."""
        if request["stdin"]:
            stdin, feed = _pipe(owner)
            self._writer = PipeWriter(self._stream.input, feed, lambda: os.close(feed))
        else:
            stdin = os.open(os.devnull, os.O_RDONLY)
        (from_stdout, stdout), (from_stderr, stderr) = _pipe(owner), _pipe(owner)
        self._reader = PipeReader(
            self._stream.output,
            {from_stdout: Kind.STDOUT, from_stderr: Kind.STDERR},
            batches=True,
            secrets=secrets_in(request["env"]) if request["masks_output"] else None,
        )
        return stdin, stdout, stderr

    def send_signal(self, number: int) -> None:
        """SIGKILL kills every descendant. Other signals go to the process group, as they do from a terminal."""
        if number == signal.SIGKILL:
            self._kill("killed")
        elif self._profile and number not in _HARMLESS_SIGNALS:
            self._cancel_start(number)
        elif self._pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, number)

    def hang_up(self) -> None:
        """Closes the pipes once the client has left. As under OpenSSH, the command runs on unless it uses them."""
        self._close_pipes()

    def disown(self) -> None:
        self._close_input()

    def _close_pipes(self) -> None:
        self._close_input()
        self._reader.close()

    def _close_input(self) -> None:
        if self._writer:
            self._writer.close()

    def interrupt(self) -> None:
        """Records that the machine is halting, so the coming signal is not reported as the command's outcome."""
        self._ended_by = self._ended_by or "interrupted"
        self._cancel_start(signal.SIGTERM)

    def _cancel_start(self, number: int) -> None:
        if self._profile:
            self._cancelled_by = number
            self._profile.abort()

    def _kill(self, cause: str) -> None:
        if self._profile:
            self._ended_by = cause
            self._cancel_start(signal.SIGKILL)
        elif self._pid is not None:
            self._ended_by = cause
            self._cgroup.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)

    def _fail_as_a_shell_would(self, error: OSError) -> None:
        missing = error.errno == errno.ENOENT
        message = f"{self._argv[0][:4096]}: {'command not found' if missing else error.strerror}\n"
        with contextlib.suppress(OSError):
            os.write(self._descriptors[2], os.fsencode(message))
        self._close_descriptors()
        self._loop.call_soon(self._on_exit, 127 if missing else 126)

    def _on_out_of_memory(self) -> None:
        self._reader.add_notice(Kind.STDERR, OUT_OF_MEMORY + b"\n")

    def _on_exit(self, exit_code: int) -> None:
        self._pid = None
        self._close_input()
        if self._timer:
            self._timer.cancel()
        self._finish(exit_code, self._loop.time() + _KILL_TIMEOUT_SECONDS)

    def _finish(self, exit_code: int, deadline: float, pause: float = 0.005) -> None:
        # Report a killed command only once none of its processes is left.
        if self._ended_by in ("timed_out", "killed") and not self._cgroup.is_empty():
            self._cgroup.kill()
            if self._loop.time() < deadline:
                self._loop.call_later(pause, self._finish, exit_code, deadline, min(pause * 2, 1))
                return

        # The kernel may report an out-of-memory kill after the process has exited.
        self._cgroup.report_kernel_kills()
        seconds = self._loop.time() - self._began
        outcome = {"state": self._ended_by or "exited", "exit_code": exit_code, "seconds": seconds}
        self._reader.finish(lambda: self._stream.finish(outcome | {"output_bytes": self._stream.output.end}))
        # The outcome leaves first.
        self._loop.call_soon(self._cgroup.release_when_empty)


def _with_tools(environment: dict[str, str]) -> dict[str, str]:
    """Tells a script whose files it should leave. The image's preloaded libraries may be for another libc."""
    kept = {name: value for name, value in environment.items() if name != "LD_PRELOAD"}
    with contextlib.suppress(RequestError):
        owner = DEFAULTS.account()
        kept["SANDGLASS_OWNER"] = f"{owner.uid}:{owner.gid}"
    return {"SANDGLASS_OWNER": "0:0"} | kept | {"PATH": f"{TOOLS}:{environment['PATH']}"}


def _pipe(owner: int) -> tuple[int, int]:
    reader, writer = os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    if owner:
        # A program that opens /dev/stdout needs permission on the pipe, so the pipe must belong to its user.
        os.fchown(reader, owner, -1)
    return reader, writer
