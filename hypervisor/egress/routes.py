"""Decides what becomes of a connection that the firewall has diverted to the proxy."""

import enum
import re
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network
from typing import Literal, NamedTuple

from hypervisor.network.addresses import UNRESOLVED, WEB_PORTS
from hypervisor.protocol.messages import BoundSecret, Message, NetworkPolicy, Secrets
from hypervisor.protocol.outbound_proxy import OutboundProxy

_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.){0,40}[a-z][a-z0-9_-]{0,62}")

# `garbled` begins like TLS or HTTP, and then cannot be read. The server might still find a name in it.
Protocol = Literal["tls", "http", "garbled", "other"]


class Destination(NamedTuple):
    """The address to which the guest connected, and the name that it then asked for, if any."""

    address: str
    port: int
    protocol: Protocol = "other"
    name: str = ""

    def __str__(self) -> str:
        if self.name or self.address != str(UNRESOLVED):
            return self.name or f"{self.address}:{self.port}"
        return f"port {self.port} of a host that only the outbound proxy can look up"


class Route(enum.Enum):
    # The proxy opens the TLS, in order to put secrets into the requests.
    INTERCEPT = enum.auto()
    BY_NAME = enum.auto()
    BY_ADDRESS = enum.auto()
    REFUSE = enum.auto()


class ProxySettings(Message):
    policy: NetworkPolicy = NetworkPolicy(mode="none")
    # None leaves a proxy with the secrets that it has.
    secrets: Secrets | None = None
    outbound_proxy: OutboundProxy | None = None
    outbound_addresses: list[str] = []

    @cached_property
    def _ranges(self) -> list[IPv4Network]:
        return list(map(IPv4Network, self.policy.ranges))

    def secrets_for(self, to: Destination) -> list[BoundSecret]:
        return [each for each in self.secrets.bound if each.is_for(to.name, to.port)] if self.secrets else []

    def allows_any_name_at(self, address: str) -> bool:
        is_covered = self.policy.mode == "open" or any(IPv4Address(address) in each for each in self._ranges)
        return is_covered and address != str(UNRESOLVED)

    def route(self, to: Destination) -> Route:
        is_name_allowed = bool(to.name) and self.policy.allows(to.name)
        if is_name_allowed and to.protocol == "tls" and self.secrets_for(to):
            return Route.INTERCEPT
        if self.allows_any_name_at(to.address):
            # A company's proxy has its rules by name.
            return Route.BY_NAME if is_name_allowed and self.outbound_proxy else Route.BY_ADDRESS
        if is_name_allowed:
            return Route.BY_NAME

        # The firewall has checked that an allowed name has this address, and the protocol tells no more.
        is_nameless = to.protocol == "other" and to.port not in WEB_PORTS
        return Route.BY_ADDRESS if is_nameless and to.address != str(UNRESOLVED) else Route.REFUSE


def clean_name(text: str) -> str:
    """Returns nothing for an address, or for anything else that is not a host's name."""
    name = text.lower().removesuffix(".")
    return name if len(name) <= 253 and _NAME.fullmatch(name) else ""
