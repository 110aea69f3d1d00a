"""Starts a program as a user of the guest."""

import contextlib
import errno
import fcntl
import os
import pwd
import shutil
import subprocess
import termios
from typing import Any

from .errors import RequestError
from .paths import absolute
from .simple_commands import without_shell

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # Python buffers its output when writing to a pipe, which would delay lines for whoever is watching.
    "PYTHONUNBUFFERED": "1",
    "NODE_EXTRA_CA_CERTS": _CERTIFICATES,
    "REQUESTS_CA_BUNDLE": _CERTIFICATES,
    "SSL_CERT_FILE": _CERTIFICATES,
}
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def find_user(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        if name == "root":
            return pwd.struct_passwd(("root", "x", 0, 0, "root", "/root", "/bin/bash"))
        raise RequestError(f"The sandbox has no user {name!r}. Its image has 'root' and 'sandbox'.") from None


def find_directory(path: str, user: pwd.struct_passwd) -> str:
    directory = absolute(path, user.pw_name)
    if not os.path.isdir(directory):
        raise RequestError(f"The sandbox has no folder {directory!r} to run the command in.")
    return directory


def environment_of(user: pwd.struct_passwd, cwd: str) -> dict[str, str]:
    return {
        **_ENVIRONMENT,
        "PATH": f"{user.pw_dir}/.local/bin:{_PATH}",
        "HOME": user.pw_dir,
        "USER": user.pw_name,
        "LOGNAME": user.pw_name,
        "SHELL": user.pw_shell,
        "PWD": cwd,
    }


def spawn(
    argv: list[str],
    *,
    user: pwd.struct_passwd,
    cwd: str,
    environment: dict[str, str],
    streams: tuple[int, int, int],
    inherited: tuple[int, ...] = (),
) -> int:
    """Starts the program in a new session, and returns its process id. Raises OSError if it cannot be run."""
    options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    options |= {"cwd": cwd, "env": environment, "start_new_session": True, "pass_fds": inherited}
    if os.isatty(streams[0]):
        options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    if user.pw_uid != 0:
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}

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
        process = subprocess.Popen(["/bin/bash", script or argv[0], *argv[1:]], **options)
    return _started(process)


def _started(process: subprocess.Popen[bytes]) -> int:
    # The reaper collects the exit status. Setting this stops Popen from collecting it first.
    process.returncode = 0
    return process.pid
