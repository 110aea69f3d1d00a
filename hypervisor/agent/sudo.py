"""Runs a command as another user, for `sudo_client.py`. gVisor ignores setuid, and many images have no sudo.

The image's user may do so, and whoever the sudoers files allow to run anything without a password.
"""

import asyncio
import contextlib
import glob
import json
import os
import re
import socket
import struct
from typing import Any

from .accounts import Account, find_account, groups_of, read_text
from .defaults import DEFAULTS
from .errors import RequestError
from .layout import AGENT, FOLDER, PYTHON, SUDO, SUDO_SOCKET
from .processes import CommandCgroup, Reaper
from .spawn import spawn

MAX_REQUEST_BYTES = 4 * 2**20

_CLIENT = f"""#!{PYTHON} -IBS
import sys
sys.path.append({AGENT!r})
from agent.sudo_client import main
main()
"""
_CREDENTIALS = struct.Struct("3i")
_RULE = re.compile(r"^(\S+)\s+ALL\s*=\s*(?:\((?:ALL|root)\b.*\))?\s*NOPASSWD\s*:\s*ALL\s*$", re.MULTILINE)
_KEPT_VARIABLES = re.compile(r"(COLOR)?TERM|LANG|LC_\w+|SANDGLASS_\w+|DEBIAN_FRONTEND")


def sudoers_allow(user: Account) -> bool:
    names = {"ALL", user.name, f"#{user.uid}", *(f"%{group}" for group in groups_of(user).values())}
    files = [
        "/etc/sudoers",
        *(path for path in glob.glob("/etc/sudoers.d/*") if "." not in os.path.basename(path)),
    ]
    return any(names.intersection(who.split(",")) for path in files for who in _RULE.findall(read_text(path)))


def serve_sudo(reaper: Reaper, *, has_setuid: bool) -> None:
    os.mkdir(f"{FOLDER}/bin")
    with open(SUDO, "w") as file:
        file.write(_CLIENT)
    os.chmod(SUDO, 0o755)

    listener = socket.socket(socket.AF_UNIX)
    # This gVisor's SO_PEERCRED gives the listener's identity, so the caller sends its own, which the kernel checks.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    listener.bind(SUDO_SOCKET)
    os.chmod(SUDO_SOCKET, 0o666)
    listener.listen(128)
    listener.setblocking(False)

    def accept() -> None:
        with contextlib.suppress(OSError):
            _Session(listener.accept()[0], reaper, has_setuid)

    asyncio.get_running_loop().add_reader(listener, accept)


class _Session:
    """The client sends one byte with its three streams and a file that holds its request, and then signal numbers."""

    def __init__(self, connection: socket.socket, reaper: Reaper, has_setuid: bool) -> None:
        self._connection, self._reaper, self._has_setuid = connection, reaper, has_setuid
        self._pid: int | None = None
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        connection.setblocking(False)
        asyncio.get_running_loop().add_reader(connection, self._on_request)

    def _on_request(self) -> None:
        descriptors: list[int] = []
        try:
            _, extras, _, _ = self._connection.recvmsg(1, 256, socket.MSG_CMSG_CLOEXEC)
            passed = {kind: data for _, kind, data in extras}
            descriptors += memoryview(passed.get(socket.SCM_RIGHTS, b"")).cast("i")
            pid, uid, _ = _CREDENTIALS.unpack(passed[socket.SCM_CREDENTIALS])
            stdin, stdout, stderr, file = descriptors
            request = json.loads(os.pread(file, MAX_REQUEST_BYTES, 0))
            self._start(request, find_account(str(uid)), pid, (stdin, stdout, stderr))
        except RequestError as error:
            self._end(error=str(error), may_ask_real_sudo=self._has_setuid and error.code == "forbidden")
        except OSError as error:
            cause = "command not found" if isinstance(error, FileNotFoundError) else error.strerror
            self._end(error=f"{error.filename}: {cause}")
        except Exception:
            self._end(error="The request makes no sense.")
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _start(
        self, request: dict[str, Any], caller: Account, pid: int, streams: tuple[int, int, int]
    ) -> None:
        if caller.uid not in (0, DEFAULTS.account().uid) and not sudoers_allow(caller):
            raise RequestError(f"{caller.name} is not allowed to use sudo without a password.", "forbidden")

        user = find_account(request["user"])
        cwd = user.home if request["is_login"] and os.path.isdir(user.home) else request["cwd"]
        environment = DEFAULTS.environment_of(user, cwd) | {"HOME": user.home}
        environment |= {
            name: value for name, value in request["env"].items() if _KEPT_VARIABLES.fullmatch(name)
        }
        environment |= {"SUDO_USER": caller.name, "SUDO_UID": str(caller.uid), "SUDO_GID": str(caller.gid)}
        environment |= request["set"]
        argv = [environment["SHELL"], *request["argv"]] if request["is_for_shell"] else request["argv"]

        # In its caller's cgroup, the process ends when the caller's command is killed.
        callers = CommandCgroup.of(pid)
        cgroup = callers or CommandCgroup()
        try:
            with cgroup.entered():
                self._pid = spawn(argv, user=user, cwd=cwd, environment=environment, streams=streams)
        finally:
            if not callers:
                cgroup.release_when_empty()
        self._reaper.watch(self._pid, lambda exit_code: self._end(exit_code=exit_code))
        asyncio.get_running_loop().add_reader(self._connection, self._on_signals)

    def _on_signals(self) -> None:
        assert self._pid
        numbers = b""
        with contextlib.suppress(OSError):
            for number in (numbers := self._connection.recv(64)):
                os.killpg(self._pid, number)
        if not numbers:
            asyncio.get_running_loop().remove_reader(self._connection)

    def _end(self, **answer: object) -> None:
        asyncio.get_running_loop().remove_reader(self._connection)
        with self._connection, contextlib.suppress(OSError):
            self._connection.send(json.dumps(answer).encode() + b"\n")
