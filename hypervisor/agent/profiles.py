"""Gives a command the variables that the user's shell profile gives a terminal.

The profile runs in a separate shell, so nothing that it prints, reads or breaks affects the command.
"""

import asyncio
import contextlib
import os
import pwd
import signal
import sys
from collections.abc import Callable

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


# The profile as the image ships it. The agent runs on the image's Python, and imports this module before the
# sandbox's own files are mounted.
_IN_IMAGE = {home: _versions(sys.prefix.removesuffix("/usr"), home) for home in ("/root", "/home/sandbox")}


def has_own_profile(user: pwd.struct_passwd) -> bool:
    """Whether the profile differs from the image's, which exports nothing new. If not, no second shell is needed."""
    return _versions("", user.pw_dir) != _IN_IMAGE.get(user.pw_dir)


def for_login_shell(environment: dict[str, str]) -> dict[str, str]:
    """Makes a login shell begin with the same PATH as any other command."""
    with contextlib.suppress(OSError):
        # A full disk may have left the hook empty.
        if not os.path.exists(hook := f"{_FOLDER}/{_HOOK}") or not os.path.getsize(hook):
            with open(hook, "w") as file:
                file.write(_HOOK_TEXT)
    return environment | {"SANDGLASS_PATH": environment["PATH"]}


class ProfileReader:
    """Calls `on_read` with the exported variables, or with an empty dict if the profile fails or takes too long.

    Processes that the profile starts, such as ssh-agent, keep running until `close`.
    """

    def __init__(
        self,
        user: pwd.struct_passwd,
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
            # The shell is interactive because installers append to ~/.bashrc, which otherwise returns at its top.
            self._pid = spawn(
                ["/bin/bash", "--login", "-i", "-c", f"exec /usr/bin/env -0 >&{self._result}"],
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
