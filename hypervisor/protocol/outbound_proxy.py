"""A company's HTTP proxy, through which the portal and the sandboxes reach the internet."""

import base64
import contextlib
import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from hypervisor.protocol.errors import HostError

# The proxy would read these as an address, or look them up on its own network.
_PRIVATE_NAME = re.compile(r"[^.]*|.*\.([^a-z][^.]*|localhost|local|internal|lan|corp|home|arpa)")


@dataclass(frozen=True)
class OutboundProxy:
    host: str
    port: int
    # The value of the Proxy-Authorization header.
    authorization: str = field(default="", repr=False)
    # The domains and the ranges that are reached directly.
    exceptions: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls) -> "OutboundProxy | None":
        """The refusal does not repeat the value, which could hold a password."""
        if not (text := os.environ.get("SANDGLASS_OUTBOUND_PROXY", "").strip()):
            return None
        exceptions = os.environ.get("SANDGLASS_NO_PROXY", "").lower().replace(",", " ").split()
        with contextlib.suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            if (
                url.scheme == "http"
                and url.hostname
                and url.path in ("", "/")
                and not url.fragment + url.query
            ):
                login = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
                authorization = f"Basic {base64.b64encode(login).decode()}" if url.username else ""
                return cls(
                    url.hostname, url.port or 80, authorization, tuple(e.lstrip("*.") for e in exceptions)
                )
        raise HostError(
            "SANDGLASS_OUTBOUND_PROXY must be like http://proxy.example.com:3128 or http://USER:PASSWORD@HOST:PORT, "
            "with any punctuation in the password percent-encoded."
        )

    def is_exception(self, name: str, addresses: list[str]) -> bool:
        for entry in self.exceptions:
            try:
                network = ip_network(entry, strict=False)
            except ValueError:
                if not entry or f".{name}".endswith(f".{entry}"):
                    return True
            else:
                if any(ip_address(address) in network for address in addresses):
                    return True
        return False

    def may_look_up(self, name: str) -> bool:
        """Whether a name that does not resolve here is left to the proxy, as on a network without public DNS."""
        return not (_PRIVATE_NAME.fullmatch(name) or self.is_exception(name, []))
