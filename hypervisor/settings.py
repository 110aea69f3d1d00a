"""A host's settings, which the operator gives as environment variables. docs/settings.md describes each one."""

import os
import re
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Literal

from hypervisor.network.addresses import Opening
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.outbound_proxy import OutboundProxy

VARIABLES = (
    "SANDGLASS_BANDWIDTH_MBIT",
    "SANDGLASS_BOOT_SECONDS",
    "SANDGLASS_DEBIAN_MIRROR",
    "SANDGLASS_DISK_MIB_PER_VCPU",
    "SANDGLASS_DISK_RESERVE_GIB",
    "SANDGLASS_DNS",
    "SANDGLASS_IMAGES",
    "SANDGLASS_NO_PROXY",
    "SANDGLASS_OPEN_INTERNAL",
    "SANDGLASS_OUTBOUND_PROXY",
    "SANDGLASS_REGION",
    "SANDGLASS_RUNSC",
)
# At a lower rate, a microVM that is stopping might not flush its cache in time.
LEAST_DISK_MIB = 40

# None stands for gVisor's current release, where the host has it.
Runsc = Path | Literal["debian"] | None


@dataclass(frozen=True)
class Options:
    boot_seconds: float
    # The limit per sandbox, in each direction. Zero means no limit.
    bandwidth_mbit: float
    # MiB per second for each disk and drive, for reads and writes separately. Zero means no limit.
    disk_mib_per_vcpu: float
    disk_reserve_gib: float
    name_servers: list[str]
    openings: list[Opening]
    outbound_proxy: OutboundProxy | None
    region: str
    runsc: Runsc

    @classmethod
    def from_environment(cls) -> "Options":
        runsc = os.environ.get("SANDGLASS_RUNSC")
        if runsc and runsc != "debian" and not (os.path.isabs(runsc) and os.access(runsc, os.X_OK)):
            raise HostError(
                f"SANDGLASS_RUNSC must be `debian` or the full path of a program, and not {runsc!r}."
            )

        try:
            name_servers = [str(IPv4Address(word)) for word in _words("SANDGLASS_DNS")]
        except ValueError as error:
            raise HostError(f"SANDGLASS_DNS must list IPv4 addresses: {error}.") from None

        region = os.environ.get("SANDGLASS_REGION", "").strip().lower() or "local"
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", region):
            raise HostError(f"SANDGLASS_REGION must be letters, digits and inner hyphens, not {region!r}.")

        if 0 < (disk_mib := _number("SANDGLASS_DISK_MIB_PER_VCPU", 100)) < LEAST_DISK_MIB:
            raise HostError(
                f"SANDGLASS_DISK_MIB_PER_VCPU must be at least {LEAST_DISK_MIB}, or 0 for no limit."
            )

        proxy = OutboundProxy.from_environment()
        if proxy and re.fullmatch(r"localhost|127\..*|.*:.*", proxy.host):
            raise HostError(
                "SANDGLASS_OUTBOUND_PROXY must have an IPv4 address other than loopback, which sandboxes cannot reach."
            )

        return cls(
            boot_seconds=_number("SANDGLASS_BOOT_SECONDS", 120),
            bandwidth_mbit=_number("SANDGLASS_BANDWIDTH_MBIT", 0),
            disk_mib_per_vcpu=disk_mib,
            disk_reserve_gib=_number("SANDGLASS_DISK_RESERVE_GIB", 2),
            name_servers=name_servers,
            openings=[Opening.parse(word) for word in _words("SANDGLASS_OPEN_INTERNAL")],
            outbound_proxy=proxy,
            region=region,
            runsc="debian" if runsc == "debian" else Path(runsc) if runsc else None,
        )


def _words(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def _number(name: str, default: float) -> float:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.replace(".", "", 1).isdecimal() or float(text) > 10**6:
        raise HostError(f"{name} must be a number from 0 to 1000000, not {text!r}.")
    return float(text)
