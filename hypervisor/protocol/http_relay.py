"""Passes HTTP/1.1 between a client and a server, and streams both bodies. The egress proxy and previews share this."""

import asyncio
import contextlib
from collections.abc import Iterable
from http import HTTPStatus
from typing import Generic, TypeVar

import h11

from hypervisor.protocol.wires import SocketWire, Wire, alongside

MAX_HEAD_BYTES = 64 * 1024
# A client that is still sending gets this long to read the response before its connection is closed.
LINGER_SECONDS = 2

Headers = list[tuple[bytes, bytes]]
AnyResponse = h11.Response | h11.InformationalResponse
W = TypeVar("W", bound=Wire)


class Peer(Generic[W]):
    """The other end of one HTTP connection. `role` is this end's."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], wire: W) -> None:
        self.wire = wire
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._unsent: list[bytes] = []
        self._has_read_raw = False

    @property
    def has_switched(self) -> bool:
        """Whether the connection now carries another protocol, such as a WebSocket."""
        return self.http.our_state is h11.SWITCHED_PROTOCOL

    def queue(self, event: h11.Event) -> None:
        self._unsent += self.http.send_with_data_passthrough(event) or ()

    async def flush(self) -> None:
        parts, self._unsent = self._unsent, []
        if parts:
            await self.wire.write(b"".join(parts))

    async def receive(self, *, flushing: "Peer | None" = None) -> object:
        """What is queued for `flushing` is sent only if this has to wait, so a small message leaves in one piece."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if flushing:
                await flushing.flush()
            self.http.receive_data(await self.wire.read())
        return event

    async def read_raw(self) -> bytes:
        """Reads what follows a switch of protocols."""
        early, self._has_read_raw = b"" if self._has_read_raw else self.http.trailing_data[0], True
        return early or await self.wire.read()

    def start_next(self) -> bool:
        """Returns whether the connection can carry another request."""
        if is_done := self.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self.http.start_next_cycle()
        return is_done


class Client(Peer[SocketWire]):
    def __init__(self, wire: SocketWire) -> None:
        super().__init__(h11.SERVER, wire)
        self.method = b""
        self.has_left = False

    @property
    def awaits_response(self) -> bool:
        return self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE)

    async def next_request(self) -> h11.Request | None:
        """Returns None if the client has closed, or has been told that its request makes no sense."""
        try:
            event = await self.receive()
        except h11.RemoteProtocolError as error:
            self.method = b""
            await self.answer(error.error_status_hint, b"That is not a valid HTTP request.\n")
            return None
        if not isinstance(event, h11.Request):
            return None
        self.method = event.method
        return event

    async def answer(self, status: int, body: bytes, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
        """Gives a response of the proxy's own. Unless `headers` says otherwise, the body is plain text."""
        with contextlib.suppress(h11.RemoteProtocolError):
            while self.http.their_state is h11.SEND_BODY and self.http.next_event() is not h11.NEED_DATA:
                pass
        headers = [*headers, (b"Content-Length", b"%d" % len(body))]
        if not header(headers, b"content-type"):
            headers.append((b"Content-Type", b"text/plain; charset=utf-8"))
        if self.http.their_state is h11.SEND_BODY:
            headers.append((b"Connection", b"close"))

        self.queue(h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers))
        if self.method != b"HEAD":
            self.queue(h11.Data(body))
        self.queue(h11.EndOfMessage())
        await self.flush()

    async def linger(self) -> None:
        """Closing a socket with unread input resets it, which may destroy a response that is on its way."""
        self.wire.end()
        if self.http.their_state in (h11.SEND_BODY, h11.SWITCHED_PROTOCOL, h11.ERROR):
            with contextlib.suppress(OSError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while await self.wire.read():
                        pass


class ResponseEditor:
    """Changes nothing. Subclasses change a response on its way."""

    def head(self, response: AnyResponse) -> AnyResponse:
        return response

    def body(self, data: bytes) -> Iterable[bytes]:
        return (data,)

    def end(self) -> bytes:
        return b""


async def exchange(client: Client, server: Peer, request: h11.Request, editor: ResponseEditor) -> None:
    """Sends `request` with the client's body, and passes the response back. Trailers are dropped."""
    server.queue(request)
    if not has_body(request):
        await _pass_request_body(client, server)
    await alongside(_pass_response(server, client, editor), _follow_client(client, server))


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    """`name` is in lower case. The values of a repeated header are joined."""
    return b", ".join(value for key, value in headers if key.lower() == name)


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def headers_of(message: h11.Request | AnyResponse) -> Headers:
    """Keeps the case of names. Two ways to tell a body's length could be read differently by the next hop."""
    headers = message.headers.raw_items()
    return without(headers, b"content-length") if header(headers, b"transfer-encoding") else headers


def has_body(request: h11.Request) -> bool:
    length = header(request.headers, b"content-length")
    return bool(header(request.headers, b"transfer-encoding") or length.strip(b"0"))


async def _pass_request_body(client: Client, server: Peer) -> None:
    while client.http.their_state is h11.SEND_BODY:
        if isinstance(event := await client.receive(flushing=server), h11.Data):
            server.queue(event)
    server.queue(h11.EndOfMessage())
    await server.flush()


async def _follow_client(client: Client, server: Peer) -> None:
    if server.http.our_state is h11.SEND_BODY:
        # A server that refuses a body may close at once, and its response is still to be passed on.
        with contextlib.suppress(BrokenPipeError):
            await _pass_request_body(client, server)
    # Otherwise a silent response, such as a stream of events, would outlast a client that has left.
    try:
        client.has_left = not await client.wire.peek()
    except OSError:
        client.has_left = True
        raise
    if client.has_left:
        server.wire.end()


async def _pass_response(server: Peer, client: Client, editor: ResponseEditor) -> None:
    while True:
        event = await server.receive(flushing=client)
        if isinstance(event, h11.Data):
            for data in filter(None, editor.body(event.data)):
                client.queue(h11.Data(data))
                await client.flush()
        elif isinstance(event, h11.EndOfMessage):
            if rest := editor.end():
                client.queue(h11.Data(rest))
            client.queue(h11.EndOfMessage())
            return await client.flush()
        elif isinstance(event, AnyResponse):
            client.queue(editor.head(event))
            if client.has_switched:
                return await client.flush()
        else:
            raise ConnectionResetError
