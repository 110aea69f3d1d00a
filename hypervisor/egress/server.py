"""A proxy's event loop. It accepts the guest's connections and the daemon's orders, and ends with the sandbox."""

import asyncio
import contextlib
import json
import logging
import socket
import traceback

import h11

from hypervisor.egress.connection import GuestConnection
from hypervisor.egress.routes import ProxySettings
from hypervisor.egress.state import ProxyState

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 2048
WATCH_SECONDS = 2


class Server:
    def __init__(self, state: ProxyState) -> None:
        self._state = state
        self._connections: dict[GuestConnection, asyncio.Task[None]] = {}

    async def run(self, listener: socket.socket, control: socket.socket, interface: str) -> None:
        async with await asyncio.start_unix_server(self._obey, sock=control), asyncio.TaskGroup() as group:
            accepting = group.create_task(self._accept(listener))
            await _wait_until_gone(interface)
            accepting.cancel()

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            if len(self._connections) >= MAX_CONNECTIONS:
                await asyncio.wait(self._connections.values(), return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(OSError):
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
                connection = GuestConnection(self._state, accepted)
                self._connections[connection] = asyncio.create_task(self._serve(connection))

    async def _serve(self, connection: GuestConnection) -> None:
        try:
            await connection.serve()
        except (OSError, h11.ProtocolError):
            pass
        except Exception as error:
            # The error's own text could quote a secret.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("Traceback of a %s in an egress proxy:\n%s", type(error).__name__, frames)
        finally:
            del self._connections[connection]

    async def _obey(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """An order is new settings, or nothing. The answer is the connections that have been blocked."""
        with contextlib.closing(writer):
            if order := await reader.read():
                self._state.configure(ProxySettings.model_validate_json(order))
                for connection, task in self._connections.items():
                    if connection.is_outdated:
                        task.cancel()
            writer.write(json.dumps(self._state.blocked.entries()).encode())


async def _wait_until_gone(interface: str) -> None:
    """The interface disappears with the machine, even if no daemon is there to end this process."""
    missed = None
    while missed is None or missed < 2:
        try:
            socket.if_nametoindex(interface)
            missed = 0
        except OSError:
            missed = None if missed is None else missed + 1
        await asyncio.sleep(WATCH_SECONDS if missed is not None else 0.1)
