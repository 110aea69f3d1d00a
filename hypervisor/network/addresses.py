"""The addresses that sandboxes are given, and the addresses that they may not reach."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from hypervisor.protocol.errors import HostError

# 198.18.0.0/15 is set aside for benchmarks, so neither the internet nor an office network routes it.
GUESTS = IPv4Network("198.19.0.0/17")
UPLINKS = IPv4Network("198.19.128.0/18")
RESOLVER = IPv4Address("198.19.255.53")
# Guests get this address for a name that only the company's proxy can look up.
UNRESOLVED = IPv4Address("198.19.255.80")
# Each sandbox's egress proxy listens on this port of the sandbox's gateway.
EGRESS_PORT = 15001
# On these ports, a connection to an allowed name has to be HTTP or TLS, and has to name its host.
WEB_PORTS = (80, 443)

PREFIX_LENGTH = 30
SLOTS = GUESTS.num_addresses // 4

# Every range that IANA marks as not globally reachable, multicast, and the public address of Azure's host agent.
INTERNAL = [
    IPv4Network(text)
    for text in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16"),
        *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15"),
        *("198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
    )
]


def is_internal(address: IPv4Address) -> bool:
    return any(address in network for network in INTERNAL)


def gateway_of(slot: int) -> IPv4Address:
    return GUESTS[slot * 4 + 1]


def guest_of(slot: int) -> IPv4Address:
    return GUESTS[slot * 4 + 2]


def slot_of(guest: str) -> int:
    return (int(IPv4Address(guest)) - int(GUESTS[0])) // 4


@dataclass(frozen=True)
class Opening:
    """Internal addresses that the operator lets sandboxes reach, on one port or on all."""

    network: IPv4Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Opening":
        addresses, _, port = text.partition(":")
        try:
            opening = cls(IPv4Network(addresses, strict=False), int(port) if port else None)
            if opening.port is None or 0 < opening.port < 65536:
                return opening
        except ValueError:
            pass
        raise HostError(
            f"SANDGLASS_OPEN_INTERNAL takes entries like 10.0.0.5:443 or 10.1.0.0/16, not {text!r}."
        )
