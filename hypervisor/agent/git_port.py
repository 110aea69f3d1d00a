"""The loopback port through which git in the guest reaches the git proxy.

The agent accepts each connection and sends a git connection request to the host. The portal then attaches to
the connection as it does to any tunnel.
"""

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import Callable

from .errors import RequestError
from .frames import NO_CHANNEL, Frame, Kind

REQUEST_INTERVAL_SECONDS = 1
TIMEOUT_SECONDS = 60
MAX_WAITING = 64

_NO_ANSWER = (
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"Sandglass's git proxy is busy or not running. Try again shortly.\n"
)


class GitPort:
    def __init__(self, send: Callable[[Frame], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._send = send
        self._waiting: deque[tuple[float, socket.socket]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def open(self, port: int) -> None:
        listener = socket.socket()
        listener.bind(("127.0.0.1", port))
        listener.listen(MAX_WAITING)
        listener.setblocking(False)
        self._loop.add_reader(listener, self._on_connection, listener)

    def next_connection(self) -> socket.socket:
        if not self._waiting:
            raise RequestError("Nobody is waiting for the git proxy.")
        connection = self._waiting.popleft()[1]
        self._request_proxy()
        return connection

    def _on_connection(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            self._waiting.append((self._loop.time() + TIMEOUT_SECONDS, listener.accept()[0]))
            self._request_proxy()

    def _request_proxy(self) -> None:
        """Asks for the git proxy while any connection waits. It repeats, as the daemon or portal may be restarting."""
        waiting = self._waiting
        while waiting and (len(waiting) > MAX_WAITING or waiting[0][0] < self._loop.time()):
            _reject(waiting.popleft()[1])

        if self._timer:
            self._timer.cancel()
        if waiting:
            self._send(Frame(Kind.GIT_REQUEST, NO_CHANNEL))
            self._timer = self._loop.call_later(REQUEST_INTERVAL_SECONDS, self._request_proxy)


def _reject(connection: socket.socket) -> None:
    with connection, contextlib.suppress(OSError):
        connection.send(_NO_ANSWER, socket.MSG_DONTWAIT)
        # Closing with the request unread would reset the connection, and git would lose the answer.
        connection.recv(65536, socket.MSG_DONTWAIT)
