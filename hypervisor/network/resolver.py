"""The sandboxes' name server. It forwards to the host's only the names that the sandbox's policy allows."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from ipaddress import IPv4Address
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.resolver
import dns.rrset
from dns.rdatatype import RdataType

from hypervisor.network.addresses import RESOLVER, UNRESOLVED
from hypervisor.network.interface import NetworkInterface
from hypervisor.network.namespaces import inside
from hypervisor.network.router import RouterNamespace
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.outbound_proxy import OutboundProxy

MAX_QUERIES_AT_ONCE = 64
TCP_SECONDS = 10
# The TTL is short so that guests ask again soon after a change of policy.
TTL_SECONDS = 30
# Behind a company's proxy, the name server may never answer about the internet.
PROXIED_SECONDS = 2

_PASSED_ON = {RdataType[name] for name in ("A", "CAA", "CNAME", "MX", "NS", "SOA", "SRV", "TXT")}


class Resolver(asyncio.DatagramProtocol):
    def __init__(
        self,
        router: RouterNamespace,
        interface_at: Callable[[str], NetworkInterface | None],
        name_servers: list[str],
        pinned: dict[str, list[str]],
        outbound_proxy: OutboundProxy | None,
    ) -> None:
        """`pinned` has the mirrors' addresses as the host resolves them, which may be through its /etc/hosts."""
        self._router = router
        self._interface_at = interface_at
        self._name_servers = name_servers
        self._pinned = pinned
        self._outbound_proxy = outbound_proxy
        self._tasks: set[asyncio.Task[None]] = set()

    async def listen(self) -> None:
        udp, tcp = inside(self._router.namespace, _bind)
        self._udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=udp)
        self._tcp = await asyncio.start_server(self._serve_tcp, sock=tcp)

    def close(self) -> None:
        self._udp.close()
        self._tcp.close()

    def datagram_received(self, data: bytes, address: tuple[Any, ...]) -> None:
        async def serve(interface: NetworkInterface) -> None:
            if reply := await self._reply(interface, data, over_udp=True):
                self._udp.sendto(reply, address)

        if interface := self._claim(address[0]):
            self._tasks.add(task := asyncio.create_task(serve(interface)))
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: _release(interface))

    async def _serve_tcp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        interface = self._claim((writer.get_extra_info("peername") or ["0.0.0.0"])[0])
        with (
            contextlib.closing(writer),
            contextlib.ExitStack() as stack,
            contextlib.suppress(OSError, EOFError),
        ):
            if interface is None:
                return

            stack.callback(_release, interface)
            async with asyncio.timeout(TCP_SECONDS):
                while True:
                    query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                    if not (reply := await self._reply(interface, query, over_udp=False)):
                        return
                    writer.write(len(reply).to_bytes(2) + reply)
                    await writer.drain()

    def _claim(self, address: str) -> NetworkInterface | None:
        interface = self._interface_at(address)
        if interface is None or interface.queries >= MAX_QUERIES_AT_ONCE:
            return None
        interface.queries += 1
        return interface

    async def _reply(self, interface: NetworkInterface, data: bytes, *, over_udp: bool) -> bytes | None:
        try:
            query = dns.message.from_wire(data[:1232], ignore_trailing=True)
            (question,) = query.question
            reply = dns.message.make_response(query, recursion_available=True)
        except (dns.exception.DNSException, ValueError):
            return None

        try:
            reply.set_rcode(await self._answer(interface, question, reply))
        except dns.resolver.NXDOMAIN:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        except (dns.exception.DNSException, OSError, HostError):
            reply.set_rcode(dns.rcode.SERVFAIL)
        return reply.to_wire(max_size=max(query.payload, 512) if over_udp else 65535, prefer_truncation=True)

    async def _answer(
        self, interface: NetworkInterface, question: dns.rrset.RRset, reply: dns.message.Message
    ) -> dns.rcode.Rcode:
        """Answers one question. Only the name and type are forwarded, so no other part of a query can leak data."""
        name, kind = question.name.to_text(omit_final_dot=True).lower(), question.rdtype
        if not interface.policy.allows(name):
            if kind not in (RdataType.AAAA, RdataType.HTTPS):
                interface.blocked_names.add(name, "policy")
            return dns.rcode.NXDOMAIN
        if kind not in _PASSED_ON:
            return dns.rcode.NOERROR

        if kind == RdataType.A:
            records = self._pinned.get(name) or await self._addresses_of(name)
            if records and not (records := await self._admitted(interface, name, records)):
                return dns.rcode.NXDOMAIN
        else:
            records = await self._ask(name, kind)

        if records:
            reply.answer.append(dns.rrset.from_text_list(question.name, TTL_SECONDS, "IN", kind, records))
        return dns.rcode.NOERROR

    async def _addresses_of(self, name: str) -> list[str]:
        if not (self._outbound_proxy and self._outbound_proxy.may_look_up(name)):
            return await self._ask(name, RdataType.A)
        with contextlib.suppress(dns.exception.DNSException, OSError):
            async with asyncio.timeout(PROXIED_SECONDS):
                return await self._ask(name, RdataType.A)
        return [str(UNRESOLVED)]

    async def _admitted(self, interface: NetworkInterface, name: str, records: list[str]) -> list[str]:
        """Returns the addresses that the sandbox may reach, once its rules let it."""
        addresses = [
            address
            for address in map(IPv4Address, records)
            if self._router.is_reachable(address) or (self._outbound_proxy and address == UNRESOLVED)
        ]
        if not addresses:
            interface.blocked_names.add(name, "internal")
        return list(map(str, addresses)) if addresses and await interface.admit(name, addresses) else []

    async def _ask(self, name: str, kind: RdataType) -> list[str]:
        # The resolver is created for each query, because the host's resolv.conf changes with its network.
        upstream = dns.asyncresolver.Resolver(configure=not self._name_servers)
        if self._name_servers:
            upstream.nameservers = self._name_servers
        return [
            record.to_text() for record in await upstream.resolve(f"{name}.", kind, raise_on_no_answer=False)
        ]


def _release(interface: NetworkInterface) -> None:
    interface.queries -= 1


def _bind() -> tuple[socket.socket, socket.socket]:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind((str(RESOLVER), 53))
    return udp, socket.create_server((str(RESOLVER), 53))
