"""The router namespace: an installation's own network namespace, which routes between its sandboxes and the host.

A bind mount in the host's directory keeps the namespace alive, so traffic flows and policy applies while the
daemon is down. On the host itself it adds only one interface and one nftables table.
"""

import contextlib
import hashlib
import json
from ipaddress import IPv4Address
from pathlib import Path

from hypervisor.agent.syscalls import MS_BIND, mount, unmount
from hypervisor.network import rules
from hypervisor.network.addresses import PREFIX_LENGTH, RESOLVER, UPLINKS, Opening, is_internal
from hypervisor.network.namespaces import disable_ipv6, inside
from hypervisor.protocol.errors import HostError
from hypervisor.system.programs import run_program

_FORWARDING = Path("/proc/sys/net/ipv4/ip_forward")


class RouterNamespace:
    def __init__(self, host_directory: Path, openings: list[Opening]) -> None:
        self.namespace = host_directory / "network"
        self.openings = openings
        # The addresses of the company's proxy.
        self.outbound_proxy: list[Opening] = []
        self.host_addresses: list[IPv4Address] = []
        self._digest = hashlib.sha256(bytes(host_directory.resolve())).hexdigest()[:10]
        self.uplink = f"sg{self._digest}"
        self._table = f"inet sandglass_{self._digest}"

    async def open(self) -> None:
        if not self._exists():
            self.namespace.touch(0o600)
            inside(None, self._become_router)

        addresses = await _addresses_by_interface()
        self.host_addresses = [address for group in addresses.values() for address in group]
        gateway = next(iter(addresses.get(self.uplink, [])), None) or self._free_uplink_address()

        # The rules are applied before the link is created, so that no traffic passes unfiltered.
        self._host_rules = rules.host_rules(
            self._table, self.uplink, gateway + 1, [*self.openings, *self.outbound_proxy]
        )
        await run_program("nft", "-f", "-", script=self._host_rules)
        await self.apply(rules.router_rules(self.host_addresses, self.openings, self.outbound_proxy))
        if not addresses.get(self.uplink) or "uplink" not in await self.run("ip", "route", "show", "default"):
            await self._link_to_host(gateway)
        if _FORWARDING.read_text().strip() != "1":
            _FORWARDING.write_text("1")

    async def close(self) -> None:
        with contextlib.suppress(HostError):
            await run_program("ip", "link", "delete", self.uplink)
        await run_program("nft", "-f", "-", script=f"add table {self._table}\ndelete table {self._table}\n")
        if self._exists():
            unmount(str(self.namespace))
        self.namespace.unlink(missing_ok=True)

    async def restore_host_rules(self) -> None:
        """Restores the host's table, which a firewall reload often flushes.

        A reload cannot reach the router's table.
        """
        try:
            await run_program("nft", f"list chain {self._table} refuse")
        except HostError:
            await run_program("nft", "-f", "-", script=self._host_rules)

    async def run(self, *argv: str, script: str = "") -> str:
        return await run_program("nsenter", f"--net={self.namespace}", *argv, script=script)

    async def apply(self, script: str) -> None:
        await self.run("nft", "-f", "-", script=script)

    def is_internal(self, address: IPv4Address) -> bool:
        return is_internal(address) or address in self.host_addresses

    def is_reachable(self, address: IPv4Address) -> bool:
        return not self.is_internal(address) or any(address in opening.network for opening in self.openings)

    def traffic(self) -> dict[str, tuple[int, int]]:
        """Returns the bytes that the router has received and sent on each interface."""
        table = inside(self.namespace, Path("/proc/thread-self/net/dev").read_text)
        rows = (line.replace(":", " ").split() for line in table.splitlines()[2:])
        return {row[0]: (int(row[1]), int(row[9])) for row in rows}

    def _exists(self) -> bool:
        return self.namespace.exists() and self.namespace.stat().st_dev != self.namespace.parent.stat().st_dev

    def _become_router(self) -> None:
        disable_ipv6()
        _FORWARDING.write_text("1")
        mount("/proc/thread-self/ns/net", str(self.namespace), flags=MS_BIND)

    def _free_uplink_address(self) -> IPv4Address:
        count = UPLINKS.num_addresses // 4
        candidates = (UPLINKS[(int(self._digest, 16) + step) % count * 4 + 1] for step in range(count))
        return next(address for address in candidates if address not in self.host_addresses)

    async def _link_to_host(self, gateway: IPv4Address) -> None:
        with contextlib.suppress(HostError):
            await run_program("ip", "link", "delete", self.uplink)
        await run_program(
            "ip", "link", "add", self.uplink, "type", "veth", "peer", "uplink", "netns", str(self.namespace)
        )
        disable_ipv6(self.uplink)

        on_host = [f"address add {gateway}/{PREFIX_LENGTH} dev {self.uplink}", f"link set {self.uplink} up"]
        in_router = [
            "link set lo up",
            f"address replace {RESOLVER}/32 dev lo",
            f"address add {gateway + 1}/{PREFIX_LENGTH} dev uplink",
            "link set uplink up",
            f"route add default via {gateway}",
        ]
        await run_program("ip", "-batch", "-", script="\n".join(on_host))
        await self.run("ip", "-batch", "-", script="\n".join(in_router))


async def _addresses_by_interface() -> dict[str, list[IPv4Address]]:
    links = json.loads(await run_program("ip", "-4", "-json", "address"))
    return {link["ifname"]: [IPv4Address(each["local"]) for each in link["addr_info"]] for link in links}
