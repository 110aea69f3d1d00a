"""A TCP connection to a port in the guest, carried in the same frames as a command's input and output."""

import asyncio
import contextlib
import json
import os
import socket

from .errors import RequestError
from .frames import Kind
from .pipes import Input, Output, Send

CONNECT_SECONDS = 10


class Tunnel:
    def __init__(self, channel: bytes, connection: socket.socket, send: Send) -> None:
        self._connection = connection
        self.input = Input(
            channel, send, os.dup(connection.fileno()), on_close=lambda: self._shut(socket.SHUT_WR)
        )
        self.output = Output(
            channel, send, {os.dup(connection.fileno()): Kind.STDOUT}, on_drained=self._finish
        )

    def send_signal(self, number: int) -> None:
        self._shut(socket.SHUT_RDWR)

    def hang_up(self) -> None:
        self._shut(socket.SHUT_RDWR)

    def interrupt(self) -> None:
        self._shut(socket.SHUT_RDWR)

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(how)

    def _finish(self) -> None:
        self.input.close()
        self._connection.close()
        self.output.finish(json.dumps({"state": "exited", "exit_code": 0}).encode())


async def connect(host: str, port: int) -> socket.socket:
    try:
        # A host name in bytes needs no IDNA codec, which the agent can no longer import at this point.
        return await asyncio.to_thread(socket.create_connection, (host.encode(), port), CONNECT_SECONDS)  # type: ignore[arg-type]
    except OSError as error:
        raise RequestError(
            f"Nothing answers at {host}:{port} in the sandbox: {error.strerror or error}."
        ) from None
