"""Makes the proxy's own connections: directly, or through the company's proxy."""

import asyncio
import contextlib
import os
import socket
import ssl
import time
from ipaddress import IPv4Address

import dns.exception
import dns.message
import dns.rcode
import h11

from hypervisor.egress.routes import Destination, ProxySettings, Route
from hypervisor.network.addresses import RESOLVER, UNRESOLVED, is_internal
from hypervisor.protocol.http_relay import Headers
from hypervisor.protocol.wires import SocketWire

CONNECT_SECONDS = 10
LOOKUP_SECONDS = 10
MAX_NAMES = 4096
SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"

# The host's own authorities. They are read before the process loses sight of the host's files.
_TLS = ssl.create_default_context()
if not _TLS.get_ca_certs() and os.path.exists(SYSTEM_BUNDLE):
    # This Python would look each authority up in a folder, when it needs it.
    _TLS.load_verify_locations(SYSTEM_BUNDLE)
_TLS.options |= ssl.OP_NO_RENEGOTIATION
_TLS.set_alpn_protocols(["http/1.1"])


class Unreachable(OSError):
    """The text says why, as a sentence for the sandbox's user."""


class Dialer:
    def __init__(self, gateway: str) -> None:
        # The name server answers a query from the gateway's address by the sandbox's own policy.
        self._gateway = gateway
        self._addresses: dict[str, tuple[float, list[str]]] = {}
        # A burst of connections shares one query, since the name server drops those that are too many.
        self._lookups: dict[str, asyncio.Task[None]] = {}

    async def connect(self, settings: ProxySettings, to: Destination, route: Route) -> SocketWire:
        """For an intercepted connection, the server has proved its name."""
        addresses = await self._addresses_for(to, route)
        if _is_proxied(settings, to, addresses):
            wire = await _tunnel(
                settings, f"{to.address if route == Route.BY_ADDRESS else to.name}:{to.port}"
            )
        else:
            wire = await _connect_directly(settings, to, addresses)

        try:
            if route == Route.INTERCEPT:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await wire.start_tls(_TLS, server_hostname=to.name)
        except BaseException as error:
            wire.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unreachable(f"The certificate of {to} is not valid: {error.verify_message}.") from None
            raise
        return wire

    async def connect_for_http(
        self, settings: ProxySettings, to: Destination, route: Route
    ) -> tuple[SocketWire, bool]:
        """Also returns whether the connection leads to the company's proxy, most of which tunnel only TLS."""
        addresses = await self._addresses_for(to, route)
        if _is_proxied(settings, to, addresses):
            return await _connect_to_proxy(settings), True
        return await _connect_directly(settings, to, addresses), False

    async def _addresses_for(self, to: Destination, route: Route) -> list[str]:
        if route == Route.BY_ADDRESS:
            return [to.address]

        if time.monotonic() >= self._addresses.get(name := to.name, (0, []))[0]:
            if name not in self._lookups:
                self._lookups[name] = asyncio.create_task(self._refresh(name))
            await asyncio.shield(self._lookups[name])
        if not (addresses := self._addresses.get(name, (0, []))[1]):
            raise Unreachable(f"{to} does not resolve to an address that sandboxes may reach.")
        return sorted(addresses, key=lambda address: address != to.address)

    async def _refresh(self, name: str) -> None:
        try:
            seconds, addresses = await self._look_up(name)
        except (OSError, dns.exception.DNSException):
            # While the daemon restarts there is no name server, and the last answer serves.
            return
        finally:
            del self._lookups[name]
        if len(self._addresses) >= MAX_NAMES:
            self._addresses.clear()
        self._addresses[name] = (time.monotonic() + seconds, addresses)

    async def _look_up(self, name: str) -> tuple[int, list[str]]:
        query = dns.message.make_query(name, "A", payload=1232)
        with socket.socket(type=socket.SOCK_DGRAM) as connection:
            connection.bind((self._gateway, 0))
            connection.connect((str(RESOLVER), 53))
            await (wire := SocketWire(connection)).write(query.to_wire())
            async with asyncio.timeout(LOOKUP_SECONDS):
                reply = dns.message.from_wire(await wire.read())
        if reply.rcode() == dns.rcode.SERVFAIL:
            raise dns.exception.DNSException
        return next(((each.ttl, list(map(str, each))) for each in reply.answer), (0, []))


def proxy_headers(settings: ProxySettings) -> Headers:
    authorization = settings.outbound_proxy and settings.outbound_proxy.authorization
    return [(b"Proxy-Authorization", authorization.encode())] if authorization else []


def _is_proxied(settings: ProxySettings, to: Destination, addresses: list[str]) -> bool:
    if not (proxy := settings.outbound_proxy):
        return False
    if addresses == [str(UNRESOLVED)]:
        return True
    return not (
        any(is_internal(IPv4Address(each)) for each in addresses) or proxy.is_exception(to.name, addresses)
    )


async def _connect_directly(settings: ProxySettings, to: Destination, addresses: list[str]) -> SocketWire:
    # The firewall opens the company's proxy to this process, and not to its guest.
    if settings.outbound_proxy and to.port == settings.outbound_proxy.port:
        addresses = [each for each in addresses if each not in settings.outbound_addresses]
    return await _connect(addresses, to.port, str(to))


async def _connect_to_proxy(settings: ProxySettings) -> SocketWire:
    assert settings.outbound_proxy
    return await _connect(settings.outbound_addresses, settings.outbound_proxy.port, "The outbound proxy")


async def _connect(addresses: list[str], port: int, what: str) -> SocketWire:
    cause = "it has no address"
    for address in addresses[:4]:
        with contextlib.ExitStack() as stack:
            wire = SocketWire(stack.enter_context(socket.socket()))
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await asyncio.get_running_loop().sock_connect(wire.socket, (address, port))
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else "no answer"
                continue
            stack.pop_all()
            return wire
    raise Unreachable(f"{what} cannot be reached: {cause}.")


async def _tunnel(settings: ProxySettings, target: str) -> SocketWire:
    wire, http = await _connect_to_proxy(settings), h11.Connection(h11.CLIENT)
    try:
        headers = [(b"Host", target.encode()), *proxy_headers(settings)]
        async with asyncio.timeout(3 * CONNECT_SECONDS):
            await wire.write(http.send(h11.Request(method="CONNECT", target=target, headers=headers)) or b"")
            # Whatever follows the head is the server's, and has to stay in the socket.
            http.receive_data(head := await wire.peek_head())
        wire.skip(len(head))
        response = http.next_event()
        if not (isinstance(response, h11.Response) and response.status_code // 100 == 2):
            status = getattr(response, "status_code", "no status")
            raise Unreachable(f"The outbound proxy has refused {target}, with {status}.")
    except BaseException:
        wire.close()
        raise
    return wire
