"""Which addresses a webhook may reach. Anyone's URL is requested from inside the operator's network."""

import contextlib
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
from django.conf import settings

from workspaces.refusals import Refusal, quoted

MAX_URL_CHARACTERS = 2000

_GLOBAL_UNICAST = ip_network("2000::/3")
# Python may take these for public: a host agent at Azure, protocol assignments, and IPv4 wrapped in IPv6.
_ALSO_INTERNAL = [ip_network(text) for text in ("168.63.129.16/32", "192.0.0.0/24", "2001::/23", "2002::/16")]


def clean_url(text: str) -> str:
    """Refuses what is plainly internal. A name is judged at each delivery, since its address can change."""
    url = _parse(text.strip())
    host = url.raw_host.decode().removesuffix(".")
    # The resolver reads 2130706433 and 0x7f.1 as addresses too.
    with contextlib.suppress(socket.gaierror):
        is_local = host == "localhost" or host.endswith(".localhost")
        _permitted("127.0.0.1" if is_local else host, socket.AI_NUMERICHOST)
    return str(url)


def addresses_of(url: httpx.URL) -> list[str]:
    """The request goes to one of these, and not to the name, which could resolve differently a second time."""
    try:
        return _permitted(url.raw_host.decode())
    except socket.gaierror as error:
        raise Refusal("invalid", f"The name {url.host} does not resolve: {error.strerror}.") from None


def is_permitted(address: IPv4Address | IPv6Address) -> bool:
    address = getattr(address, "ipv4_mapped", None) or address
    if any(address in network for network in settings.WEBHOOKS_INTERNAL):
        return True
    is_odd = address.is_multicast or (address.version == 6 and address not in _GLOBAL_UNICAST)
    return address.is_global and not is_odd and not any(address in network for network in _ALSO_INTERNAL)


def _parse(text: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text)
        url.raw_host.decode().encode("idna")
        is_plain = text.isprintable() and " " not in text and len(str(url)) <= MAX_URL_CHARACTERS
        if is_plain and url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return url
    message = (
        f"{quoted(text.partition('?')[0])} is not an address like https://example.com/hook, "
        f"of up to {MAX_URL_CHARACTERS:,} characters."
    )
    raise Refusal("invalid", message, field="url")


def _permitted(host: str, flags: int = 0) -> list[str]:
    found = [
        str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    ]
    if permitted := [address for address in found if is_permitted(ip_address(address))]:
        return permitted
    message = "That is an internal address. The operator can allow it in SANDGLASS_WEBHOOKS_INTERNAL."
    raise Refusal("invalid", message, field="url")
