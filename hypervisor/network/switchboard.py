"""A host's network as a whole: the hub, its name server, and the port of each run."""

import itertools
import secrets

from hypervisor.api.messages import NetworkPolicy
from hypervisor.errors import HostError
from hypervisor.layout import HostDirectory
from hypervisor.network.addresses import RESOLVER, SLOTS, slot_of
from hypervisor.network.hub import Hub
from hypervisor.network.mirrors import Mirrors
from hypervisor.network.port import Port
from hypervisor.network.resolver import Resolver
from hypervisor.options import Options


class Switchboard:
    def __init__(self, directory: HostDirectory, options: Options) -> None:
        mirrors = Mirrors.model_validate(directory.choices().get("mirrors", {}))
        self.hub = Hub(directory.path, [*options.openings, *mirrors.openings()])
        self.guest_files = {"/etc/resolv.conf": f"nameserver {RESOLVER}\n", **mirrors.guest_files()}
        self._bandwidth_mbit = options.bandwidth_mbit
        self._ports: dict[int, Port] = {}
        self._resolver = Resolver(
            self.hub, lambda guest: self._ports.get(slot_of(guest)), options.name_servers, mirrors.addresses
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

    async def release(self, port: Port) -> None:
        try:
            await port.remove()
        finally:
            del self._ports[port.slot]
