"""Chooses the proxy for a portal. httpx and websockets would each read the proxy variables differently."""

import contextlib
import ipaddress
import os
import re
from urllib.parse import urlsplit

from sandglass.errors import Invalid
from sandglass.login import is_loopback

# With socks5h, the proxy resolves host names. httpx treats socks5 that way too, and websockets must match it.
_SCHEMES = {"http": "http", "https": "https", **dict.fromkeys(("socks", "socks5", "socks5h"), "socks5h")}
_PORTS = {"http": 80, "https": 443, "socks5h": 1080}


def proxy_for(url: str) -> str | None:
    portal = urlsplit(url)
    exceptions = re.findall(r"[^,\s]+", _variable("no_proxy").lower())
    host, port = portal.hostname or "", portal.port or _PORTS[portal.scheme]
    if is_loopback(url) or any(_covers(entry, host, port) for entry in exceptions):
        return None
    name = next(filter(_variable, (f"{portal.scheme}_proxy", "all_proxy")), None)
    return name and _clean(_variable(name), name.upper())


def address_of(proxy: str) -> str:
    """Returns the proxy's host and port, without its password."""
    return proxy.rpartition("@")[2].rpartition("://")[2]


def _variable(name: str) -> str:
    # Under CGI, any visitor can set HTTP_PROXY with a header.
    is_forgeable = name == "http_proxy" and "REQUEST_METHOD" in os.environ
    return os.environ.get(name, "" if is_forgeable else os.environ.get(name.upper(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    """A NO_PROXY entry is `*`, a name with its subdomains, an address or a range. It may end in a port."""
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry):
        return int(with_port[2]) == port and _covers(with_port[1], host, port)
    if entry == "*":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith("." + entry.lstrip("*."))
    with contextlib.suppress(ValueError):
        return address in ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
    return False


def _clean(text: str, name: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        if (scheme := _SCHEMES.get(parts.scheme)) and (host := parts.hostname) and "@" not in parts.path:
            login = f"{parts.username}:{parts.password or ''}@" if parts.username else ""
            return f"{scheme}://{login}{f'[{host}]' if ':' in host else host}:{parts.port or _PORTS[scheme]}"
    # The value is not shown, since it may hold a password.
    raise Invalid(
        f"{name} is not the address of a proxy. Write it like http://HOST:3128 or socks5://HOST:1080."
    )
