"""Gives a connection to the gateway as soon as its next request is for a preview.

Daphne hands a request over only once its body is complete, and a preview has to stream. The request is looked at, and
not read, so the gateway finds all of it in the socket.
"""

import socket
from collections.abc import Callable
from typing import Any

from twisted.internet.main import CONNECTION_DONE

from hypervisor.protocol.wires import END_OF_HEAD, PEEK_BYTES
from sandboxes.previews.addresses import is_for_a_preview


def route_previews(
    transport: Any, is_between_requests: Callable[[], bool], give: Callable[[socket.socket], None]
) -> None:
    read, connection, seen = transport.doRead, transport.socket, 0

    def read_or_give() -> Any:
        nonlocal seen
        if not is_between_requests():
            return read()
        try:
            data = connection.recv(PEEK_BYTES, socket.MSG_PEEK)
        except OSError:
            return read()

        # With no more than last time, the client has closed.
        end = END_OF_HEAD.search(data)
        wanted = len(data) if not end and seen < len(data) < PEEK_BYTES else 0
        if wanted != seen:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, (seen := wanted) + 1)
        if wanted:
            return None
        if not (end and is_for_a_preview(data[: end.end()])):
            return read()

        give(connection)
        transport._shouldShutdown = False
        return CONNECTION_DONE

    transport.doRead = read_or_give
