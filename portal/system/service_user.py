"""When root runs `up`, everything but the host daemon runs as the system user `sandglass`."""

import contextlib
import ctypes
import fcntl
import os
import pwd
import stat
import subprocess
import sys
from pathlib import Path

from hypervisor.agent.syscalls import MS_BIND, MS_REC, MS_SLAVE, mount
from portal.installation import Problem

NAME = "sandglass"

_ADDING_LOCK = "/run/sandglass-user.lock"
_CLONE_NEWNS = 0x20000


def service_user() -> pwd.struct_passwd:
    if os.geteuid():
        return pwd.getpwuid(os.geteuid())

    with contextlib.suppress(KeyError):
        return pwd.getpwnam(NAME)

    # useradd checks the name before it takes its own lock, so two at once would give the user a second id.
    with open(os.open(_ADDING_LOCK, os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return pwd.getpwnam(NAME)
        except KeyError:
            return _add_user()


def _add_user() -> pwd.struct_passwd:
    print(f"Adding the system user {NAME}, so that only the host daemon is root.", file=sys.stderr)
    options = ["--system", "--user-group", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin"]
    result = subprocess.run(["useradd", *options, NAME], capture_output=True, text=True, check=False)
    if result.returncode:
        raise Problem(f"The system user {NAME} could not be added:\n{result.stderr.strip()}")
    return pwd.getpwnam(NAME)


def switch_to_user(user: pwd.struct_passwd, *, needing: Path) -> None:
    """Switches to `user` permanently, keeping the folder `needing` reachable. Call this before starting any thread."""
    if user.pw_uid == os.geteuid():
        return

    code = [
        Path(entry).resolve()
        for entry in (sys.prefix, sys.base_prefix, *sys.path[1:])
        if os.path.isdir(entry)
    ]
    code.append(Path(__file__).resolve().parents[2])
    _make_reachable([needing, *code])

    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    for folder in code:
        if not os.access(folder, os.R_OK | os.X_OK):
            raise Problem(f"The user {NAME} cannot read {folder}. Allow it with: chmod -R a+rX {folder}")


def _make_reachable(folders: list[Path]) -> None:
    """Makes folders reachable below a closed folder such as /root, without opening the rest of that folder.

    In a private mount namespace, each closed ancestor is covered with an empty folder
    that holds only the wanted folders.
    """
    outermost = {folder for folder in folders if not any(parent in folders for parent in folder.parents)}
    barriers = {folder: barrier for folder in outermost if (barrier := _first_closed_ancestor(folder))}
    if not barriers:
        return

    if ctypes.CDLL(None).unshare(_CLONE_NEWNS):
        raise Problem(f"The user {NAME} cannot reach {next(iter(barriers))}. Move it to a place like /opt.")
    mount("none", "/", flags=MS_REC | MS_SLAVE)

    handles = {folder: os.open(folder, os.O_PATH) for folder in barriers}
    for barrier in set(barriers.values()):
        mount("tmpfs", str(barrier), "tmpfs", options="mode=755,size=1m")

    umask = os.umask(0o022)
    for folder, handle in handles.items():
        folder.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{handle}", str(folder), flags=MS_BIND | MS_REC)
        os.close(handle)
    os.umask(umask)


def _first_closed_ancestor(folder: Path) -> Path | None:
    return next(
        (parent for parent in reversed(folder.parents) if not parent.stat().st_mode & stat.S_IXOTH), None
    )
