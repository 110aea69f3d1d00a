"""Starts a program as a user of the guest."""

import contextlib
import errno
import fcntl
import os
import shutil
import subprocess
import termios
from typing import Any

from .accounts import Account, groups_of
from .defaults import DEFAULTS, absolute
from .errors import RequestError
from .simple_commands import without_shell


def find_directory(path: str, user: str) -> str:
    directory = absolute(path, user)
    if not os.path.isdir(directory):
        raise RequestError(f"The sandbox has no folder {directory!r} to run the command in.")
    return directory


def spawn(
    argv: list[str],
    *,
    user: Account,
    cwd: str,
    environment: dict[str, str],
    streams: tuple[int, int, int],
    inherited: tuple[int, ...] = (),
) -> int:
    """Starts the program in a new session, and returns its process id. Raises OSError if it cannot be run."""
    options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    options |= {"cwd": cwd, "env": environment, "start_new_session": True, "pass_fds": inherited}
    if os.isatty(streams[0]):
        options["preexec_fn"] = _take_terminal
    if user.uid or user.gid:
        options |= {"user": user.uid, "group": user.gid, "extra_groups": list(groups_of(user))}

    if direct := without_shell(argv, cwd, environment):
        program, words, variables = direct
        direct_options: dict[str, Any] = options | {"executable": program, "env": variables}
        # If the program cannot be run, bash explains why in its own words.
        with contextlib.suppress(OSError):
            return _started(subprocess.Popen(words, **direct_options))

    try:
        process = subprocess.Popen(argv, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # Like a shell, treat an executable file without a `#!` line as a shell script.
        script = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=environment["PATH"])
        process = subprocess.Popen([DEFAULTS.shell(), script or argv[0], *argv[1:]], **options)
    return _started(process)


def _take_terminal() -> None:
    # A terminal that `sudo` passes on may already control its caller's session.
    with contextlib.suppress(PermissionError):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _started(process: subprocess.Popen[bytes]) -> int:
    # The reaper collects the exit status. Setting this stops Popen from collecting it first.
    process.returncode = 0
    return process.pid
