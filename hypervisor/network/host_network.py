"""A host's network as a whole: the hub, its name server, and the port of each run."""

import itertools
import re
import secrets
from pathlib import Path

from hypervisor.network import rules
from hypervisor.network.addresses import RESOLVER, SLOTS, Opening, slot_of
from hypervisor.network.interface import Interface, Port
from hypervisor.network.mirrors import Mirrors
from hypervisor.network.resolver import Resolver
from hypervisor.network.router import Hub
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy


class HostNetwork:
    def __init__(
        self,
        host_directory: Path,
        *,
        mirrors: Mirrors,
        openings: list[Opening],
        name_servers: list[str],
        bandwidth_mbit: float,
    ) -> None:
        self.hub = Hub(host_directory, [*openings, *mirrors.openings()])
        self.guest_files = {"/etc/resolv.conf": f"nameserver {RESOLVER}\n", **mirrors.guest_files()}
        self.spare_ports: list[Port] = []
        self._bandwidth_mbit = bandwidth_mbit
        self._ports: dict[int, Port] = {}
        self._resolver = Resolver(
            self.hub, lambda guest: self._ports.get(slot_of(guest)), name_servers, mirrors.addresses
        )
        # Slots are taken in turn, so that one's connections are long forgotten before it is used again.
        self._turns = itertools.count(secrets.randbelow(SLOTS))

    async def open(self) -> None:
        await self.hub.open()
        await self._resolver.listen()

    async def close(self) -> None:
        """The hub stays while sandboxes use it, for the next daemon."""
        self._resolver.close()
        if not self._ports:
            await self.hub.close()

    def claim(self, policy: NetworkPolicy, slot: int | None = None) -> Port:
        """With a slot, it takes back a port that an earlier daemon made."""
        if slot is None:
            if len(self._ports) >= SLOTS - 1:
                raise HostError(f"A host runs at most {SLOTS - 1} sandboxes.", code="no_capacity")
            # Slot 0 is for machines that are unplugged.
            slot = next(
                turn % SLOTS for turn in self._turns if turn % SLOTS and turn % SLOTS not in self._ports
            )

        self._ports[slot] = Port(self.hub, slot, policy, self._bandwidth_mbit)
        return self._ports[slot]

    async def keep_spare_ports(self, count: int, interface: Interface) -> None:
        while len(self.spare_ports) > count:
            await self.release(self.spare_ports.pop())

        while len(self.spare_ports) < count:
            port = self.claim(NetworkPolicy())
            try:
                await port.lay(interface)
            except BaseException:
                await self.release(port)
                raise
            self.spare_ports.append(port)

    async def clear_unclaimed(self) -> None:
        """The rules of the spare ports and warm machines of a daemon that was killed."""
        listing = await self.hub.run("nft", f"list map {rules.HUB_TABLE} outbound")
        if slots := set(map(int, re.findall(r'"box(\d+)"', listing))) - self._ports.keys():
            await self.hub.apply("".join(map(rules.remove_slot, slots)))

    async def release(self, port: Port) -> None:
        try:
            await port.remove()
        finally:
            del self._ports[port.slot]
