"""Byte connections for the two proxies: the egress proxy on a host, and the portal's proxy for previews.

asyncio's streams read ahead, and both proxies must be able to look at a connection without taking anything from it.
"""

import asyncio
import contextlib
import fcntl
import os
import re
import socket
import ssl
import struct
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Protocol, TypeVar

CHUNK_BYTES = 256 * 1024
PEEK_BYTES = 64 * 1024

END_OF_HEAD = re.compile(rb"\n\r?\n")

_RECORD_BYTES = 16 * 1024

T = TypeVar("T")


class Wire(Protocol):
    async def read(self) -> bytes:
        """Returns no bytes at the end."""

    async def write(self, data: bytes) -> None: ...

    def end(self) -> None:
        """Says that nothing more will be written."""


class SocketWire:
    """A socket, perhaps with TLS. One task may read while another writes."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        if connection.type == socket.SOCK_STREAM:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._loop = asyncio.get_running_loop()
        self._unread = b""

    @property
    def is_idle(self) -> bool:
        """Whether the other side has neither sent anything nor closed."""
        try:
            self._unread = self._unread or self.socket.recv(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return True
        except OSError:
            pass
        return False

    async def read(self) -> bytes:
        data, self._unread = self._unread, b""
        data = data or await self._retry(self._receive)
        if len(data) >= PEEK_BYTES:
            # A connection that always has data must not keep the others waiting.
            await asyncio.sleep(0)
        return data

    async def peek(self, *, beyond: int = 0) -> bytes:
        """Returns what has arrived, once that is more than `beyond` bytes or the other side has closed."""
        if isinstance(self.socket, ssl.SSLSocket):
            self._unread = self._unread or await self._retry(self._receive)
            return self._unread
        if beyond:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, beyond + 1)
            try:
                await self._until_ready(for_writing=False)
            finally:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
        return await self._retry(lambda: self.socket.recv(PEEK_BYTES, socket.MSG_PEEK))

    async def peek_head(self) -> bytes:
        """Returns the head of the next HTTP message, or as much of it as there will be."""
        seen = b""
        while not (end := END_OF_HEAD.search(seen)):
            if len(seen) >= PEEK_BYTES or len(more := await self.peek(beyond=len(seen))) == len(seen):
                return seen
            seen = more
        return seen[: end.end()]

    def skip(self, count: int) -> None:
        """Drops bytes that `peek` has returned."""
        if count:
            self.socket.recv(count)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[await self._retry(partial(self.socket.send, rest), for_writing=True) :]

    async def splice_to(self, sink: "SocketWire") -> None:
        """Passes everything on inside the kernel. Neither wire has TLS."""
        source, target = self.socket.fileno(), sink.socket.fileno()
        out, into = os.pipe2(os.O_NONBLOCK)
        try:
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
            while left := await self._retry(partial(os.splice, source, into, CHUNK_BYTES)):
                while left:
                    left -= await sink._retry(partial(os.splice, out, target, left), for_writing=True)
                await asyncio.sleep(0)
        finally:
            os.close(out)
            os.close(into)
        sink.end()

    async def start_tls(self, context: ssl.SSLContext, **options: Any) -> None:
        self.socket = secured = context.wrap_socket(self.socket, do_handshake_on_connect=False, **options)
        await self._retry(secured.do_handshake)

    def end(self) -> None:
        if isinstance(self.socket, ssl.SSLSocket):
            # This sends the closing alert, and usually fails for lack of an answer.
            with contextlib.suppress(OSError, ValueError):
                self.socket.unwrap()
        with contextlib.suppress(OSError):
            # An SSLSocket's own method would stop decrypting what still arrives.
            socket.socket.shutdown(self.socket, socket.SHUT_WR)

    def close(self, *, reset: bool = False) -> None:
        """A reset tells the other side that what it has received is not whole."""
        if reset:
            with contextlib.suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def _receive(self) -> bytes:
        parts = [self.socket.recv(CHUNK_BYTES)]
        if isinstance(self.socket, ssl.SSLSocket):
            # TLS returns one record at a time. An error here comes again at the next read.
            with contextlib.suppress(OSError):
                while parts[-1] and len(parts) < CHUNK_BYTES // _RECORD_BYTES:
                    parts.append(self.socket.recv(_RECORD_BYTES))
        return b"".join(parts)

    async def _retry(self, call: Callable[[], T], *, for_writing: bool = False) -> T:
        while True:
            try:
                return call()
            except BlockingIOError:
                wants_write = for_writing
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
                wants_write = isinstance(error, ssl.SSLWantWriteError)
            await self._until_ready(for_writing=wants_write)

    async def _until_ready(self, *, for_writing: bool) -> None:
        loop, descriptor, ready = self._loop, self.socket.fileno(), asyncio.Event()
        (loop.add_writer if for_writing else loop.add_reader)(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            (loop.remove_writer if for_writing else loop.remove_reader)(descriptor)


async def copy(read: Callable[[], Awaitable[bytes]], sink: Wire) -> None:
    while data := await read():
        await sink.write(data)
    sink.end()


async def alongside(main: Coroutine[Any, Any, T], other: Coroutine[Any, Any, object]) -> T:
    """Runs both until `main` returns or either fails. The first error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(other)
            result = await main
            task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return result


async def both(first: Coroutine[Any, Any, object], second: Coroutine[Any, Any, object]) -> None:
    """Runs both until both return or either fails. The first error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(second)
            await first
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
