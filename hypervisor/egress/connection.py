"""One of the guest's connections, from its first bytes to its end."""

import asyncio
import contextlib
import socket
import struct

from hypervisor.egress.requests import RequestRelay
from hypervisor.egress.routes import Destination, Route
from hypervisor.egress.sniffing import sniff
from hypervisor.egress.state import ProxyState
from hypervisor.network.addresses import WEB_PORTS
from hypervisor.protocol.wires import SocketWire, both

# A client that is silent for this long may be waiting for the server to speak, as with MySQL or SMTP.
SILENCE_SECONDS = 0.05
HANDSHAKE_SECONDS = 60

_SO_ORIGINAL_DST = 80


class GuestConnection:
    def __init__(self, state: ProxyState, connection: socket.socket) -> None:
        port, address = struct.unpack_from(
            "!2xH4s", connection.getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
        )
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._state = state
        self._guest = SocketWire(connection)
        self._to = Destination(socket.inet_ntoa(address), port)
        self._route: Route | None = None
        self._server: SocketWire | None = None
        # The guest's first bytes stay in its socket. `_server` may have been sent a copy of some.
        self._seen, self._copied = b"", 0

    @property
    def is_outdated(self) -> bool:
        """Whether the settings now forbid the connection, or need to see inside it."""
        route = self._state.settings.route(self._to)
        return self._route not in (None, route) and route in (Route.REFUSE, Route.INTERCEPT)

    async def serve(self) -> None:
        is_whole = False
        try:
            await self._sniff()
            await self._carry()
            is_whole = True
        finally:
            self._guest.close(reset=not is_whole)
            self._hang_up(reset=not is_whole)

    async def _sniff(self) -> None:
        """Waits until the guest has shown its protocol, or the server has spoken first."""
        guest = asyncio.create_task(self._wait_for_guest())
        tasks = [guest, asyncio.create_task(self._wait_for_server())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            (guest if guest in done else done.pop()).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for_guest(self) -> None:
        while len(seen := await self._guest.peek(beyond=len(self._seen))) > len(self._seen):
            if found := sniff(seen):
                self._to = self._to._replace(protocol=found[0], name=found[1])
                return
            self._seen = seen
            self._copy_to_server()

    async def _wait_for_server(self) -> None:
        await asyncio.sleep(SILENCE_SECONDS)
        settings, is_web = self._state.settings, self._to.port in WEB_PORTS
        if settings.route(self._to) == Route.REFUSE or (is_web and settings.outbound_proxy):
            await asyncio.sleep(HANDSHAKE_SECONDS)
            raise TimeoutError
        try:
            self._server = await self._state.dialer.connect(settings, self._to, Route.BY_ADDRESS)
        except OSError:
            if settings.outbound_proxy:
                # It may take by name what it has refused by address.
                await asyncio.sleep(HANDSHAKE_SECONDS)
            raise
        self._copy_to_server()
        await self._server.peek()

    def _copy_to_server(self) -> None:
        """These bytes are no whole request or ClientHello, but the server may need them before it speaks."""
        if self._server and len(self._seen) > self._copied:
            with contextlib.suppress(BlockingIOError):
                self._copied += self._server.socket.send(self._seen[self._copied :])

    async def _carry(self) -> None:
        settings, to = self._state.settings, self._to
        if to.protocol == "http" and (settings.outbound_proxy or not settings.allows_any_name_at(to.address)):
            self._hang_up()
            return await RequestRelay(self._state, self._guest, to, self._on_request).run()

        self._route = route = settings.route(to)
        if route != Route.BY_ADDRESS:
            self._hang_up()
        if route == Route.REFUSE:
            self._state.blocked.add(str(to), "policy")
            raise ConnectionRefusedError
        if route == Route.INTERCEPT:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                await self._guest.start_tls(self._state.tls, server_side=True)
            return await RequestRelay(self._state, self._guest, to, lambda _: None).run()

        self._guest.skip(self._copied)
        self._server = server = self._server or await self._state.dialer.connect(settings, to, route)
        return await both(server.splice_to(self._guest), self._guest.splice_to(server))

    def _on_request(self, to: Destination) -> None:
        self._to, self._route = to, self._state.settings.route(to)

    def _hang_up(self, *, reset: bool = False) -> None:
        if self._server:
            self._server.close(reset=reset)
            self._server, self._copied = None, 0
