"""Finds the Debian mirrors and apt options that this machine is configured with."""

import os
import re
import socket
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies

from hypervisor.runtime.recipe import SUITE
from hypervisor.system.programs import output_of

_INHERITED_OPTION = re.compile(r"Acquire::(https?::Proxy\S*|Check-Valid-Until|Check-Date) .*", re.IGNORECASE)


def source_lines() -> list[str]:
    """Returns apt source lines. If the machine has no Debian source there are none, and mmdebstrap chooses."""
    if mirror := os.environ.get("SANDGLASS_DEBIAN_MIRROR"):
        return [f"deb {mirror} {SUITE} main"]

    if not (mirror := _mirror_labelled("Debian")):
        return []

    lines = [f"deb {mirror} {SUITE} main", f"deb {mirror} {SUITE}-updates main"]
    if security := _mirror_labelled("Debian-Security"):
        lines.append(f"deb {security} {SUITE}-security main")
    return lines


def apt_options() -> list[str]:
    return [
        line for line in output_of("apt-config", "dump").splitlines() if _INHERITED_OPTION.fullmatch(line)
    ]


def is_behind_mirror() -> bool:
    """Anything but the distribution's own servers, reached directly, counts as a mirror."""
    has_proxy = any("proxy" in option.lower() and "://" in option for option in apt_options())
    if (
        has_proxy
        or getproxies().keys() & {"http", "https", "all"}
        or os.environ.get("SANDGLASS_DEBIAN_MIRROR")
    ):
        return True
    addresses = [_mirror_labelled(label) for label in ("Debian", "Ubuntu")]
    hosts = {urlsplit(address).hostname or "" for address in addresses if address}
    return not hosts or not all(map(_is_distributions_own, hosts))


def _is_distributions_own(host: str) -> bool:
    try:
        return (
            host.endswith((".debian.org", ".ubuntu.com")) and ip_address(socket.gethostbyname(host)).is_global
        )
    except OSError:
        return False


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _mirror_labelled(label: str) -> str | None:
    addresses = output_of(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"
    ).splitlines()
    return next((address for address in addresses if urlsplit(address).scheme in ("http", "https")), None)
