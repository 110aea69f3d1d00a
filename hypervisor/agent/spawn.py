"""Starts a program as a user of the guest."""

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

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # Output is a pipe, where Python would hold back its lines from whoever is watching.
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
    """Returns the process id of a new session's leader. Raises OSError if the program cannot be run."""
    options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    options |= {"cwd": cwd, "env": environment, "start_new_session": True, "pass_fds": inherited}
    if os.isatty(streams[0]):
        options["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    if user.pw_uid != 0:
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}

    try:
        process = subprocess.Popen(argv, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A shell takes an executable file without a `#!` line for a script.
        script = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=environment["PATH"])
        process = subprocess.Popen(["/bin/bash", script or argv[0], *argv[1:]], **options)

    # The reaper collects the status. This keeps Popen from competing for it.
    process.returncode = 0
    return process.pid
