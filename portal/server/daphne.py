"""Daphne, with the limits that it lacks: on the size of a request's body, and on buffering in either direction.

Run as `python -m portal.server.daphne LISTENER HANDOVER`, with a listening socket and an end of the handover inherited.
"""

import asyncio
import gc
import itertools
import json
import os
import socket
import sys
from functools import partial
from http import HTTPStatus
from typing import Any

from daphne.server import Server  # isort: skip (it installs Twisted's reactor, so it comes first)

from daphne.http_protocol import WebRequest
from django.conf import settings
from twisted.internet import reactor
from twisted.web import http

from common.errors import ApiError
from hypervisor.system.allocator import return_freed_memory, reuse_freed_memory
from portal.server.asgi import application
from portal.server.preview_routing import route_previews
from portal.system.handover import Handover

MAX_WAITING_MESSAGES = 16
LARGE_BODY_BYTES = 256 * 1024
# A client whose body is too large gets this long to read the response before its connection is closed.
LINGER_SECONDS = 2
SOCKET_CHUNK_BYTES = 1024 * 1024


class Channel(http.HTTPChannel):
    """One connection.

    It remains its transport's producer after an upgrade, so its flow control covers WebSockets too.
    """

    transport: Any
    handover: Handover

    def connectionMade(self) -> None:
        self.refused = False
        self.writable = asyncio.Event()
        self.writable.set()
        self.transport.setTcpNoDelay(True)
        self.transport.bufferSize = self.transport.SEND_LIMIT = SOCKET_CHUNK_BYTES
        _write_eagerly(self.transport)
        if settings.PREVIEW_DOMAIN:
            route_previews(self.transport, self._is_between_requests, self.handover.give)
        super().connectionMade()

    def _is_between_requests(self) -> bool:
        transport = self.transport
        is_quiet = not (self.requests or self._buffer or transport.dataBuffer or transport._tempDataLen)
        return is_quiet and transport.protocol is self

    def dataReceived(self, data: bytes) -> None:
        if not self.refused:
            super().dataReceived(data)

    def pauseProducing(self) -> None:
        self.writable.clear()
        super().pauseProducing()

    def resumeProducing(self) -> None:
        self.writable.set()
        super().resumeProducing()

    def stopProducing(self) -> None:
        self.writable.set()
        super().stopProducing()

    def refuse_body(self) -> None:
        message = f"A request's body may be at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MiB."
        body = json.dumps({"code": "too_large", "message": message})
        head = (
            f"HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        )

        self.refused = True
        self.transport.write(f"{head}\r\nConnection: close\r\n\r\n{body}".encode())
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.abortConnection)


def _write_eagerly(transport: Any) -> None:
    """Twisted asks the kernel whether it may write before every write. Trying first saves three system calls."""
    wait_until_writable, loop, is_due = transport.startWriting, asyncio.get_running_loop(), False

    def write() -> None:
        nonlocal is_due
        is_due = False
        if not transport.connected:
            return
        # Closing, and a write that fails, are left to Twisted.
        if transport.disconnecting or transport.doWrite() or transport.dataBuffer:
            wait_until_writable()

    def write_soon() -> None:
        nonlocal is_due
        if not is_due:
            is_due = True
            loop.call_soon(write)

    transport.startWriting = write_soon


class BoundedRequest(WebRequest):
    body_bytes = 0

    def gotLength(self, length: int | None) -> None:
        if (length or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            self.requestHeaders.removeHeader(b"Expect")
            self.channel.refuse_body()
        super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        self.body_bytes += len(data)
        if self.channel.refused:
            return
        if self.body_bytes > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            self.channel.refuse_body()
        else:
            super().handleContentChunk(data)

    def requestReceived(self, *line: bytes) -> None:
        if not self.channel.refused:
            # Django parses forms, so Twisted need not.
            self._parsePOSTFormSubmission = False
            super().requestReceived(*line)


class Inbox(asyncio.Queue[dict[str, Any]]):
    """Stops reading from a WebSocket while its consumer is behind."""

    def __init__(self, transport: Any) -> None:
        super().__init__()
        self._transport = transport
        self._paused = False

    def put_nowait(self, item: dict[str, Any]) -> None:
        super().put_nowait(item)
        if self.qsize() >= MAX_WAITING_MESSAGES and not self._paused:
            self._paused = True
            self._transport.pauseProducing()

    def get_nowait(self) -> dict[str, Any]:
        if self.qsize() <= MAX_WAITING_MESSAGES // 2 and self._paused:
            self._paused = False
            self._transport.resumeProducing()
        return super().get_nowait()


class PacedServer(Server):
    def __init__(self, listener: socket.socket, handover: int) -> None:
        super().__init__(
            application,
            endpoints=["inherited"],
            ready_callable=partial(self._adopt, listener, handover),
            request_buffer_size=1024 * 1024,
            websocket_timeout=-1,
            server_name="sandglass",
        )
        self.endpoints: list[str] = []
        # A full garbage collection takes ten times as long, and is seldom needed.
        self._generations = itertools.cycle([1, 1, 1, 1, 1, 1, 1, 2])

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> asyncio.Queue[dict[str, Any]]:
        is_socket = scope["type"] == "websocket"
        inbox = Inbox(protocol.transport) if is_socket else asyncio.Queue[dict[str, Any]]()
        channel = protocol.transport.producer if is_socket else protocol.channel

        async def send(message: dict[str, Any]) -> None:
            await channel.writable.wait()
            await self.handle_reply(protocol, message)

        async def serve() -> None:
            try:
                await self.application({**scope, "asgi": {"version": "3.0"}}, inbox.get, send)
            except Exception as error:
                # A download that broke off must not look complete, or hang.
                if not is_socket and protocol.startedWriting:
                    channel.transport.abortConnection()
                if not isinstance(error, ApiError):
                    raise
            # Reference cycles keep a request's body alive, and Python schedules collections by objects, not bytes.
            if not is_socket and protocol.body_bytes > LARGE_BODY_BYTES:
                gc.collect(next(self._generations))
                if protocol.code >= HTTPStatus.BAD_REQUEST:
                    return_freed_memory()

        self.connections[protocol]["application_instance"] = asyncio.ensure_future(serve())
        return inbox

    def _adopt(self, listener: socket.socket, handover: int) -> None:
        def take_back(connection: socket.socket) -> None:
            with connection:
                reactor.adoptStreamConnection(connection.fileno(), connection.family, self.http_factory)

        def build(address: Any) -> Channel:
            channel = Channel()
            channel.factory = self.http_factory
            channel.requestFactory = BoundedRequest
            channel.timeOut = 75
            return channel

        self.http_factory.buildProtocol = build
        Channel.handover = Handover(handover, take_back, asyncio.get_event_loop())
        listener.setblocking(False)
        reactor.adoptStreamPort(listener.fileno(), listener.family, self.http_factory)


if __name__ == "__main__":
    reuse_freed_memory()
    # The objects loaded so far are never freed, so the garbage collector can skip them.
    gc.freeze()
    # A closed connection is a reference cycle that only a full collection frees, so those must not be rare.
    gc.set_threshold(10_000, 1, 1)
    # A thread that builds queries must not delay a keystroke in the event loop for the default 5 ms.
    sys.setswitchinterval(0.001)
    PacedServer(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])).run()
    # A normal exit would wait for the threads of unfinished requests, which wait for the loop that has just ended.
    os._exit(0)
