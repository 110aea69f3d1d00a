"""Opens an installation's listening sockets, and works out the addresses at which people reach it."""

import argparse
import errno
import ipaddress
import json
import socket
import subprocess

from portal import environment
from portal.installation import Problem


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
    """The names that a browser may send in its `Host` header, besides the public name."""
    address = listener.getsockname()[0]
    addresses = _own_addresses() if ipaddress.ip_address(address).is_unspecified else [address]
    return [socket.gethostname(), *map(_bracketed, addresses)]


def _own_addresses() -> list[str]:
    listing = subprocess.run(["ip", "-json", "address", "show", "up"], capture_output=True, check=True).stdout
    addresses = (address for link in json.loads(listing) for address in link.get("addr_info", []))
    return [address["local"] for address in addresses if address.get("scope") == "global"]


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give 1 to 65535, or 0 for any free one")
    return int(text)


def listen(address: str, port: int, *, option: str) -> socket.socket:
    """Opens the socket early, so that no other program takes the port while the services start."""
    try:
        family, *_, where = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(where, family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Problem(
                f"Port {port} is in use. Stop what listens there, or choose another with {option}."
            ) from None
        raise Problem(
            f"Cannot listen on {address}, port {port}: {error.strerror}. Check --bind and {option}."
        ) from None
