"""One sandbox's network interface in the router namespace, with its policy and its blocked connections."""

import asyncio
import contextlib
import json
import os
import time
from ipaddress import IPv4Address, IPv4Network
from typing import Any, Literal

from hypervisor.network import rules
from hypervisor.network.addresses import PREFIX_LENGTH, gateway_of, guest_of
from hypervisor.network.blocked_connections import BlockedConnections
from hypervisor.network.namespaces import inside, new_namespace, open_tap
from hypervisor.network.router import RouterNamespace
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.system.programs import run_program

# A tap device, or a network namespace whose only interface leads to the router.
InterfaceKind = Literal["tap", "namespace"]


class DisconnectedInterface:
    """An interface that leads nowhere, for a machine that is booted only for a boot snapshot or a trial."""

    slot = 0
    former_addresses = ()

    async def open(self, kind: InterfaceKind) -> int:
        return inside(None, lambda: open_tap("unplugged")) if kind == "tap" else new_namespace()


class NetworkInterface:
    def __init__(
        self,
        router: RouterNamespace,
        slot: int,
        policy: NetworkPolicy,
        bandwidth_mbit: float,
        *,
        is_proxied: bool,
    ) -> None:
        self.slot = slot
        self.name = f"box{slot}"
        self.policy = policy
        # The ports of the hosts to which the sandbox has a secret bound.
        self.secret_ports: list[int] = []
        self.blocked_names = BlockedConnections()
        self.has_rules = False
        self.queries = 0
        # The addresses that a restored machine has had. Its sockets may be bound to them.
        self.former_addresses: list[str] = []
        self._router = router
        self._bandwidth_mbit = bandwidth_mbit
        self._is_proxied = is_proxied
        self._names_of: dict[IPv4Address, set[str]] = {}
        self._lock = asyncio.Lock()
        self._is_removed = self._has_had_namespace = False
        self._prepared: int | None = None

    @property
    def guest_settings(self) -> dict[str, Any]:
        return {
            "address": str(guest_of(self.slot)),
            "prefix": PREFIX_LENGTH,
            "gateway": str(gateway_of(self.slot)),
            "former_addresses": self.former_addresses,
        }

    @property
    def resolved_names(self) -> dict[str, list[str]]:
        """The names by which the guest has learnt each address."""
        return {str(address): sorted(names) for address, names in self._names_of.items()}

    async def take_after(self, addresses: list[str], resolved_names: dict[str, list[str]]) -> None:
        """Prepares for a restored machine, whose programs remember its addresses and what they have looked up."""
        self.former_addresses = [each for each in addresses if each != str(guest_of(self.slot))]
        self._names_of = {IPv4Address(address): set(names) for address, names in resolved_names.items()}
        if self.policy.mode == "allow":
            await self.enforce(self.policy, self.secret_ports)

    def is_enforcing(self, policy: NetworkPolicy, secret_ports: list[int]) -> bool:
        return self.has_rules and (policy, secret_ports) == (self.policy, self.secret_ports)

    async def enforce(self, policy: NetworkPolicy, secret_ports: list[int]) -> None:
        """Applies the policy. Until the first call, the router drops all traffic from this interface."""
        async with self._lock:
            if self._is_removed:
                return

            kept = {
                address: names for address, names in self._names_of.items() if any(map(policy.allows, names))
            }
            ranges = [IPv4Network(entry) for entry in policy.ranges] if policy.mode != "open" else None
            diversion = rules.Diversion(tuple(secret_ports), all_public=self._is_proxied)
            await self._router.apply(
                rules.slot_rules(self.slot, ranges, kept, diversion, self._bandwidth_mbit)
            )
            self.policy, self.secret_ports, self._names_of, self.has_rules = policy, secret_ports, kept, True

    async def admit(self, name: str, addresses: list[IPv4Address]) -> bool:
        """Allows the addresses that a name has resolved to, if the policy still allows the name."""
        async with self._lock:
            if self._is_removed or not self.policy.allows(name):
                return False

            new = set(addresses) - self._names_of.keys()
            if len(self._names_of) + len(new) > rules.MAX_NAMED:
                return self.policy.mode == "open"
            if new and self.policy.mode != "open":
                await self._router.apply(rules.add_named(self.slot, new))

            # Names are also recorded under `open`, so that after a switch to an allow-list, the addresses that the
            # guest has looked up still work.
            for address in addresses:
                if len(names := self._names_of.setdefault(address, set())) < 16:
                    names.add(name)
            return True

    async def prepare(self, kind: InterfaceKind) -> None:
        """Applies the policy and creates the device in advance, so that a start need not wait for either."""
        await self.enforce(self.policy, self.secret_ports)
        self._prepared = await self.open(kind)

    async def open(self, kind: InterfaceKind) -> int:
        """Returns a descriptor that the caller owns. The device lasts as long as the descriptor is open."""
        prepared, self._prepared = self._prepared, None
        return prepared or await (self._open_tap() if kind == "tap" else self._open_namespace())

    async def _open_tap(self) -> int:
        tap = inside(self._router.namespace, lambda: open_tap(self.name))
        try:
            await self._router.run("ip", "-batch", "-", script=self._router_side())
        except BaseException:
            os.close(tap)
            raise
        return tap

    async def _open_namespace(self) -> int:
        if self._has_had_namespace:
            # The kernel removes the device of a machine that has just failed only a moment later.
            with contextlib.suppress(HostError):
                await self._router.run("ip", "link", "delete", self.name)
        self._has_had_namespace, namespace = True, new_namespace()
        path = f"/proc/{os.getpid()}/fd/{namespace}"
        guest_side = [
            "link set lo up",
            f"address add {guest_of(self.slot)}/{PREFIX_LENGTH} dev eth0",
            "link set eth0 up",
            f"route add default via {gateway_of(self.slot)}",
        ]
        try:
            pair = f"link add {self.name} type veth peer eth0 netns {path}\n"
            await self._router.run("ip", "-batch", "-", script=pair + self._router_side())
            await run_program("nsenter", f"--net={path}", "ip", "-batch", "-", script="\n".join(guest_side))
        except BaseException:
            os.close(namespace)
            raise
        return namespace

    async def blocked_connections(self) -> BlockedConnections:
        found = BlockedConnections(self.blocked_names.entries())
        listing = json.loads(
            await self._router.run("nft", "-j", f"list set {rules.ROUTER_TABLE} refused_{self.slot}")
        )
        for element in (each["elem"] for each in listing["nftables"][-1]["set"].get("elem", [])):
            address, port = element["val"]["concat"]
            reason = "internal" if self._router.is_internal(IPv4Address(address)) else "policy"
            at = time.time() - rules.BLOCKED_KEPT_SECONDS + element["expires"]
            found.add(f"{address}:{port}", reason, count=element["counter"]["packets"], at=at)
        return found

    async def remove(self) -> None:
        """Removes the interface's rules. The device itself disappears with the machine."""
        async with self._lock:
            self._is_removed = True
            if self._prepared is not None:
                os.close(self._prepared)
                self._prepared = None
            await self._router.apply(rules.remove_slot(self.slot))

    def _router_side(self) -> str:
        return (
            f"address add {gateway_of(self.slot)}/{PREFIX_LENGTH} dev {self.name}\nlink set {self.name} up\n"
        )
