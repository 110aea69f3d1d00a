"""A stream that is a TCP connection in the guest."""

import asyncio
import contextlib
import socket
from typing import Any

from .errors import RequestError
from .frames import Kind
from .pipes import PipeWriter
from .stream import Request, Source, Stream

CONNECT_SECONDS = 10

_LOOPBACK = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]


class Tunnel(Source):
    """With `half_close`, each direction ends by itself. Otherwise the end of the output ends the connection."""

    def __init__(self, stream: Stream, request: Request, accepted: socket.socket | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._stream = stream
        self._half_close: bool = request["half_close"]
        self._is_reading = self._has_output_ended = False
        self._ended = asyncio.Event()
        # Input that arrives before the connection is made must wait for it.
        stream.input.on_change = lambda: None
        stream.run(self._run(request, accepted))

    def hang_up(self) -> None:
        self._ended.set()

    async def _run(self, request: Request, accepted: socket.socket | None) -> dict[str, Any]:
        with accepted or await _connect(request["host"], request["port"]) as self._connection:
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._writer = PipeWriter(self._stream.input, self._connection.fileno(), self._on_input_end)
            self._stream.input.on_change, self._stream.output.on_change = self._on_input, self._update
            self._stream.begin(expects_output=bool(self._stream.input.received))
            self._on_input()
            self._update()

            await self._ended.wait()
            self._has_output_ended = True
            self._update()
            self._writer.close()
        if self._stream.input.has_gap:
            raise RequestError(
                "The connection was closed, because a part of its input was missing.", "conflict"
            )
        return {"state": "exited", "exit_code": 0}

    def _on_input(self) -> None:
        if self._stream.input.has_gap:
            self._ended.set()
        else:
            self._writer.write()

    def _on_input_end(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        if self._has_output_ended:
            self._ended.set()

    def _on_readable(self) -> None:
        try:
            data = self._connection.recv(self._stream.output.chunk_bytes)
        except BlockingIOError:
            return
        except OSError:
            # The connection was reset, which ends both directions.
            data, self._half_close = b"", False

        if data:
            self._stream.output.add(Kind.STDOUT, data)
        elif self._half_close and self._writer.is_open:
            self._stream.output.mark(Kind.OUTPUT_END)
        else:
            self._ended.set()
        self._has_output_ended = not data
        self._update()

    def _update(self) -> None:
        is_reading = self._stream.output.has_room and not self._has_output_ended
        if is_reading and not self._is_reading:
            self._loop.add_reader(self._connection.fileno(), self._on_readable)
        elif self._is_reading and not is_reading:
            self._loop.remove_reader(self._connection.fileno())
        self._is_reading = is_reading


async def _connect(host: str, port: int) -> socket.socket:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            first, *others = await _addresses_of(host)
            try:
                return await _connect_to(*first, port)
            except OSError:
                for other in others:
                    with contextlib.suppress(OSError):
                        return await _connect_to(*other, port)
                raise
    except OSError as error:
        raise RequestError(
            f"Nothing answers at {host}:{port} in the sandbox: {error.strerror or 'timed out'}."
        ) from None


async def _addresses_of(host: str) -> list[tuple[socket.AddressFamily, str]]:
    if host == "localhost":
        return _LOOPBACK
    if host == "127.0.0.1":
        return _LOOPBACK[:1]
    # A host name in bytes needs no IDNA codec, which the agent can no longer import at this point.
    found = await asyncio.to_thread(socket.getaddrinfo, host.encode(), None, type=socket.SOCK_STREAM)
    return [(family, str(address[0])) for family, *_, address in found]


async def _connect_to(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection
