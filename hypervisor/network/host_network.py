"""A host's whole network: the router namespace, the name server, and each run's network interface."""

import asyncio
import itertools
import logging
import re
import secrets
import socket
from ipaddress import IPv4Network
from pathlib import Path

from hypervisor.network import rules
from hypervisor.network.addresses import RESOLVER, SLOTS, Opening, slot_of
from hypervisor.network.interface import InterfaceKind, NetworkInterface
from hypervisor.network.mirrors import Mirrors
from hypervisor.network.resolver import Resolver
from hypervisor.network.router import RouterNamespace
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.protocol.outbound_proxy import OutboundProxy

logger = logging.getLogger(__name__)


class HostNetwork:
    def __init__(
        self,
        host_directory: Path,
        *,
        mirrors: Mirrors,
        openings: list[Opening],
        name_servers: list[str],
        bandwidth_mbit: float,
        outbound_proxy: OutboundProxy | None,
    ) -> None:
        self.directory = host_directory
        self.outbound_proxy = outbound_proxy
        self.router = RouterNamespace(host_directory, [*openings, *mirrors.openings()])
        self.guest_files = {"/etc/resolv.conf": f"nameserver {RESOLVER}\n", **mirrors.guest_files()}
        self.spare_interfaces: list[NetworkInterface] = []
        self._bandwidth_mbit = bandwidth_mbit
        self._interfaces: dict[int, NetworkInterface] = {}
        self._resolver = Resolver(
            self.router,
            lambda guest: self._interfaces.get(slot_of(guest)),
            name_servers,
            mirrors.addresses,
            outbound_proxy,
        )
        # Slots are used in rotation, so that a slot's tracked connections expire long before it is reused.
        self._slot_counter = itertools.count(secrets.randbelow(SLOTS))

    async def open(self) -> None:
        if not await self.follow_outbound_proxy():
            await self.router.open()
        await self._resolver.listen()

    async def follow_outbound_proxy(self) -> bool:
        """Looks the company's proxy up. If its addresses have changed, this opens them and returns True."""
        if not (proxy := self.outbound_proxy):
            return False
        try:
            addresses = (await asyncio.to_thread(socket.gethostbyname_ex, proxy.host))[2]
        except OSError as error:
            logger.warning("The outbound proxy %s does not resolve: %s", proxy.host, error)
            return False

        found = [Opening(IPv4Network(address), proxy.port) for address in sorted(addresses)]
        if has_changed := found != self.router.outbound_proxy:
            self.router.outbound_proxy = found
            await self.router.open()
        return has_changed

    async def close(self) -> None:
        """Stops the name server. While sandboxes use the router namespace, it is left for the next daemon."""
        self._resolver.close()
        if not self._interfaces:
            await self.router.close()

    def claim(self, policy: NetworkPolicy, slot: int | None = None) -> NetworkInterface:
        """Allocates a network interface. With a `slot`, it adopts the interface that an earlier daemon created."""
        if slot is None:
            if len(self._interfaces) >= SLOTS - 1:
                raise HostError(f"A host runs at most {SLOTS - 1} sandboxes.", code="no_capacity")
            # Slot 0 is reserved for `DisconnectedInterface`.
            slot = next(
                n % SLOTS for n in self._slot_counter if n % SLOTS and n % SLOTS not in self._interfaces
            )

        self._interfaces[slot] = NetworkInterface(
            self.router, slot, policy, self._bandwidth_mbit, is_proxied=bool(self.outbound_proxy)
        )
        return self._interfaces[slot]

    async def keep_spare_interfaces(self, count: int, kind: InterfaceKind) -> None:
        while len(self.spare_interfaces) > count:
            await self.release(self.spare_interfaces.pop())

        while len(self.spare_interfaces) < count:
            interface = self.claim(NetworkPolicy())
            try:
                await interface.prepare(kind)
            except BaseException:
                await self.release(interface)
                raise
            self.spare_interfaces.append(interface)

    async def clear_unclaimed(self) -> None:
        """Removes the rules that a killed daemon left for its spare interfaces and warm machines."""
        listing = await self.router.run("nft", f"list map {rules.ROUTER_TABLE} outbound")
        if slots := set(map(int, re.findall(r'"box(\d+)"', listing))) - self._interfaces.keys():
            await self.router.apply("".join(map(rules.remove_slot, slots)))

    async def release(self, interface: NetworkInterface) -> None:
        try:
            await interface.remove()
        finally:
            del self._interfaces[interface.slot]
