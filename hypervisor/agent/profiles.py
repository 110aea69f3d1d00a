"""Gives a command the variables that the user's shell profile gives a terminal.

The profile runs in a separate shell, so nothing that it prints, reads or breaks affects the command.
"""

import asyncio
import contextlib
import functools
import os
import signal
from collections.abc import Callable

from .accounts import Account
from .defaults import DEFAULTS
from .layout import IMAGE, TOOLS
from .processes import CommandCgroup, Reaper
from .spawn import spawn

TIMEOUT_SECONDS = 10
TOO_SLOW = (
    b"sandglass: The shell profile took over %d seconds, so this command runs without its variables.\n"
    % TIMEOUT_SECONDS
)

_FOLDER = "/etc/profile.d"
_HOOK = "00-sandglass-path.sh"
_HOOK_TEXT = """\
# /etc/profile has just replaced the PATH that Sandglass gives to commands and terminals alike.
[ -z "${SANDGLASS_PATH-}" ] || PATH=$SANDGLASS_PATH
"""
# Debian's default .profile and .bashrc look for the last two names.
_IN_HOME = (".bash_profile", ".bash_login", ".profile", ".bashrc", ".bash_aliases", "bin")
_SHELL_OWN_VARIABLES = ("_", "OLDPWD", "PWD", "SANDGLASS_PATH", "SHLVL")
_MAX_BYTES = 1024 * 1024


def _versions(root: str, home: str) -> dict[str, tuple[int, int]]:
    """Returns the size and modification time of each file that a login shell reads."""
    paths = ["/etc/profile", "/etc/bash.bashrc", *(f"{home}/{name}" for name in _IN_HOME)]
    with contextlib.suppress(OSError):
        paths += [f"{_FOLDER}/{name}" for name in os.listdir(root + _FOLDER) if name != _HOOK]

    versions = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(root + path)
            versions[path] = (status.st_size, int(status.st_mtime))
    return versions


@functools.cache
def _versions_in_image(home: str) -> dict[str, tuple[int, int]]:
    return _versions(IMAGE, home)


def has_own_profile(user: Account) -> bool:
    """Whether the profile differs from the image's. As under `docker exec`, the image's own is only for terminals."""
    return DEFAULTS.always_reads_profile or _versions("", user.home) != _versions_in_image(user.home)


def login_shell(shell: str) -> list[str]:
    return [shell, "--login" if shell.endswith("bash") else "-l"]


def for_login_shell(environment: dict[str, str]) -> dict[str, str]:
    """Makes a login shell begin with the same PATH as any other command."""
    with contextlib.suppress(OSError):
        # A full disk may have left the hook empty.
        if not os.path.exists(hook := f"{_FOLDER}/{_HOOK}") or not os.path.getsize(hook):
            os.makedirs(_FOLDER, exist_ok=True)
            with open(hook, "w") as file:
                file.write(_HOOK_TEXT)
    return environment | {"SANDGLASS_PATH": environment["PATH"]}


class ProfileReader:
    """Calls `on_read` with the exported variables, or with an empty dict if the profile fails or takes too long.

    Processes that the profile starts, such as ssh-agent, keep running until `close`.
    """

    def __init__(
        self,
        user: Account,
        cwd: str,
        environment: dict[str, str],
        reaper: Reaper,
        on_read: Callable[[dict[str, str]], None],
    ) -> None:
        self._on_read, self._cgroup = on_read, CommandCgroup()
        self.has_timed_out = False
        with contextlib.ExitStack() as undo, self._cgroup.entered(), open(os.devnull, "r+b") as nothing:
            undo.callback(self._cgroup.release_when_empty)
            self._result = os.memfd_create("variables")
            undo.callback(os.close, self._result)
            shell, line = DEFAULTS.shell(), f"exec {TOOLS}/env -0 >&{self._result}"
            if not shell.endswith("bash"):
                # dash cannot name a descriptor above 9.
                line = f"exec {TOOLS}/bash -c '{line}'"
            # The shell is interactive because installers append to ~/.bashrc, which otherwise returns at its top.
            self._pid = spawn(
                [*login_shell(shell), "-i", "-c", line],
                user=user,
                cwd=cwd,
                environment=for_login_shell(environment),
                streams=(nothing.fileno(),) * 3,
                inherited=(self._result,),
            )
            undo.pop_all()

        reaper.watch(self._pid, self._on_exit)
        self._timer = asyncio.get_running_loop().call_later(TIMEOUT_SECONDS, self._time_out)

    def abort(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)

    def close(self) -> None:
        if not self._cgroup.is_empty():
            self._cgroup.kill()
        self._cgroup.release_when_empty()

    def _time_out(self) -> None:
        self.has_timed_out = True
        self.abort()

    def _on_exit(self, exit_code: int) -> None:
        self._timer.cancel()
        listing = os.fsdecode(os.pread(self._result, _MAX_BYTES, 0))
        os.close(self._result)

        entries = (entry.partition("=") for entry in listing.split("\0")[:-1])
        self._on_read(
            {name: value for name, _, value in entries if name and name not in _SHELL_OWN_VARIABLES}
        )
