"""The names under which people reach an installation."""

import ipaddress
import json
import socket
import subprocess

from portal import environment


def local_url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        address = "::1" if listener.family == socket.AF_INET6 else "127.0.0.1"
    return f"http://{_bracketed(address)}:{port}"


def public_url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        reachable = [own for own in _own_addresses() if (":" in own) == (":" in address)]
        default = f"http://{_bracketed(reachable[0])}:{port}" if reachable else local_url(listener)
    else:
        default = local_url(listener)
    return environment.origin("SANDGLASS_PUBLIC_URL", default)


def host_names(listener: socket.socket) -> list[str]:
    """What a browser may send as `Host`, besides the public name."""
    address = listener.getsockname()[0]
    addresses = _own_addresses() if ipaddress.ip_address(address).is_unspecified else [address]
    return [socket.gethostname(), *map(_bracketed, addresses)]


def _own_addresses() -> list[str]:
    listing = subprocess.run(["ip", "-json", "address", "show", "up"], capture_output=True, check=True).stdout
    addresses = (address for link in json.loads(listing) for address in link.get("addr_info", []))
    return [address["local"] for address in addresses if address.get("scope") == "global"]


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address
