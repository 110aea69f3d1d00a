"""Passes accepted connections between the web server and the gateway, so that one public port serves both."""

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import Callable

MAX_WAITING = 10_000


def new_pair() -> tuple[socket.socket, socket.socket]:
    """The supervisor keeps both ends, so that what is on its way outlasts a restart of either process."""
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


class Handover:
    """`take` gets each connection that the other process gives."""

    def __init__(
        self, descriptor: int, take: Callable[[socket.socket], None], loop: asyncio.AbstractEventLoop
    ) -> None:
        self._channel = socket.socket(fileno=descriptor)
        self._channel.setblocking(False)
        self._take = take
        self._waiting: deque[socket.socket] = deque()
        self._loop = loop
        self._loop.add_reader(self._channel, self._receive)

    def give(self, connection: socket.socket) -> None:
        """The caller then closes its own socket, without shutting the connection down."""
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(connection.dup())
            if len(self._waiting) == 1 and not self._send():
                self._loop.add_writer(self._channel, self._send_rest)

    def _send(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            while self._waiting:
                socket.send_fds(self._channel, [b"."], [self._waiting[0].fileno()])
                self._waiting.popleft().close()
        return not self._waiting

    def _send_rest(self) -> None:
        if self._send():
            self._loop.remove_writer(self._channel)

    def _receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            for descriptor in socket.recv_fds(self._channel, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]:
                # The client may have gone already.
                with contextlib.suppress(OSError):
                    self._take(socket.socket(fileno=descriptor))
