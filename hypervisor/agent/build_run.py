"""A build's RUN."""

import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from . import syscalls
from .accounts import find_account, groups_of
from .authorities import CERTIFICATE_VARIABLES
from .build_copy import SCRATCH, Copier, resolve, scratch_folder
from .errors import RequestError
from .layout import FOLDER, REAL_SUDO, SOURCES, SUDO
from .syscalls import MS_BIND, mount, unmount

_SCRIPT = f"{FOLDER}/script"


def run_command(step: dict[str, Any]) -> None:
    user = find_account(step["user"] or "root")
    inherited = {name: os.environ[name] for name in CERTIFICATE_VARIABLES if name in os.environ}
    environment = {"HOME": user.home} | inherited | step["env"]
    if user.uid and os.path.exists(REAL_SUDO):
        environment["PATH"] = f"{os.path.dirname(SUDO)}:{environment['PATH']}"

    # The step may open /dev/stderr.
    os.fchown(2, user.uid, -1)
    os.makedirs(step["cwd"], exist_ok=True)
    with contextlib.ExitStack() as mounts:
        for each in step["mounts"]:
            mounts.enter_context(_mounted(each))
        if not step["has_network"]:
            mounts.enter_context(_without_network())
        mounts.callback(_end_other_processes)
        status = subprocess.call(
            step["argv"] or [_write_script(step["script"])],
            cwd=step["cwd"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=2,
            user=user.uid,
            group=user.gid,
            extra_groups=list(groups_of(user)),
            start_new_session=True,
        )
    if status == -signal.SIGKILL:
        raise RequestError("The command was killed, most likely for lack of memory. A larger size has more.")
    if status:
        raise RequestError(f"The command ended with status {status if status > 0 else 128 - status}.")


def _write_script(text: str) -> str:
    with open(_SCRIPT, "w") as file:
        file.write(text)
    os.chmod(_SCRIPT, 0o755)
    return _SCRIPT


@contextlib.contextmanager
def _without_network() -> Iterator[None]:
    with open("/proc/self/ns/net") as before:
        syscalls.leave_network()
        try:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe, contextlib.suppress(OSError):
                syscalls.bring_up(probe.fileno(), b"lo")
            yield
        finally:
            syscalls.join_network(before.fileno())


def _end_other_processes() -> None:
    """As in Docker, nothing outlives its step, so no file changes while the layer is written."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline and (others := _other_processes()):
        for pid in others:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _other_processes() -> set[int]:
    """Kernel threads have no program."""
    pids = {int(name) for name in os.listdir("/proc") if name.isdecimal()} - {1, os.getpid()}
    return {pid for pid in pids if os.path.exists(f"/proc/{pid}/exe")}


@contextlib.contextmanager
def _mounted(wanted: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        source, target = _source_of(wanted, undo), os.path.realpath(wanted["target"])
        made = Copier()
        made.make_folders(target if os.path.isdir(source) else os.path.dirname(target))
        for folder in sorted(made.changed):
            undo.callback(_remove_if_empty, folder)
        if not os.path.exists(target):
            open(target, "x").close()
            undo.callback(os.unlink, target)

        mount(source, target, flags=MS_BIND)
        undo.callback(unmount, target)
        yield


def _source_of(wanted: dict[str, Any], undo: contextlib.ExitStack) -> str:
    if wanted["type"] == "cache":
        folder = f"{SCRATCH}/cache-{hashlib.sha256(os.fsencode(wanted['id'])).hexdigest()}"
        if not os.path.exists(folder):
            os.makedirs(folder)
            os.chown(folder, wanted["uid"], wanted["gid"])
            os.chmod(folder, wanted["mode"])
        return folder

    undo.callback(shutil.rmtree, folder := scratch_folder())
    if wanted["type"] == "tmpfs":
        os.chmod(folder, 0o1777)
        return folder

    if not os.path.exists(source := resolve(f"{SOURCES}/{wanted['source']}", wanted["path"])):
        raise RequestError(f"There is no {wanted['path']!r} to mount. Check the path, and any .dockerignore.")
    if not wanted["is_writable"]:
        return source
    Copier().copy(source, f"{folder}/copy")
    return f"{folder}/copy"


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
