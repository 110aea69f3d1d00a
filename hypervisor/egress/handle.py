"""The daemon's handle on one sandbox's egress proxy. Like the sandbox, the proxy outlives the daemon."""

import asyncio
import contextlib
import os
import select
import signal
import socket
import struct
import sys
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, TypeAdapter, ValidationError

from hypervisor.egress.routes import ProxySettings
from hypervisor.egress.uses import UseLogs
from hypervisor.machines.spawner import Spawner
from hypervisor.network.addresses import gateway_of
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.interface import NetworkInterface
from hypervisor.protocol.errors import HostError
from hypervisor.system.unix_sockets import short_address

ANSWER_SECONDS = 30
MAX_ANSWER_BYTES = 256 * 1024

_CONTROL = "egress.sock"
_spawner = Spawner(
    [sys.executable, "-P", "-B", "-m", "hypervisor.egress.process"], passed_on=["SSL_CERT_FILE"]
)


class _Blocked(BaseModel):
    destination: str
    reason: Literal["policy"]
    count: int
    at: float


_ANSWER = TypeAdapter(list[_Blocked])


class EgressProxy:
    """Each method takes the machine's folder, which may have been renamed since the proxy began."""

    def __init__(self, process: int) -> None:
        self._process = process

    @classmethod
    async def start(
        cls, directory: Path, network: HostNetwork, interface: NetworkInterface, sandbox_id: UUID
    ) -> "EgressProxy":
        plan = {
            "namespace": network.router.namespace,
            "interface": interface.name,
            "gateway": gateway_of(interface.slot),
            "control": directory / _CONTROL,
        }
        ready, theirs = socket.socketpair()
        with ready:
            with theirs, open(UseLogs(network.directory).create(sandbox_id), "ab") as log:
                _spawner.spawn(plan, [log.fileno(), theirs.fileno()])
            ready.setblocking(False)
            await asyncio.get_running_loop().sock_recv(ready, 1)
        if not (proxy := cls.find(directory)):
            raise HostError("Its egress proxy could not be started. The host's log says why.")
        return proxy

    @classmethod
    def find(cls, directory: Path) -> "EgressProxy | None":
        with contextlib.suppress(OSError), _connect(directory) as connection:
            pid, _, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            return cls(os.pidfd_open(pid))
        return None

    @property
    def is_alive(self) -> bool:
        (poll := select.poll()).register(self._process, select.POLLIN)
        return not poll.poll(0)

    async def configure(self, directory: Path, settings: ProxySettings) -> None:
        """Returns once the settings hold."""
        await _ask(directory, settings.model_dump_json().encode())

    async def blocked_connections(self, directory: Path) -> list[dict[str, Any]]:
        return [entry.model_dump() for entry in await _ask(directory, b"")]

    async def stop(self) -> None:
        """Returns once the process has gone, and its port is free."""
        loop, gone = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._process, signal.SIGKILL)
        loop.add_reader(self._process, gone.set)
        try:
            await gone.wait()
        finally:
            loop.remove_reader(self._process)
            os.close(self._process)


def _connect(directory: Path) -> socket.socket:
    with contextlib.ExitStack() as stack, short_address(directory / _CONTROL) as address:
        connection = stack.enter_context(
            socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        )
        connection.connect(address)
        stack.pop_all()
        return connection


async def _ask(directory: Path, order: bytes) -> list[_Blocked]:
    """The proxy reads what a guest sends, so its answer is not trusted."""
    loop, answer = asyncio.get_running_loop(), b""
    try:
        with _connect(directory) as connection:
            async with asyncio.timeout(ANSWER_SECONDS):
                await loop.sock_sendall(connection, order)
                connection.shutdown(socket.SHUT_WR)
                while data := await loop.sock_recv(connection, MAX_ANSWER_BYTES - len(answer)):
                    answer += data
        return _ANSWER.validate_json(answer)
    except (OSError, ValidationError):
        raise HostError("Its egress proxy does not answer.") from None
