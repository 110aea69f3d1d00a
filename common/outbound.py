"""Makes requests to URLs that users give, and keeps those requests from reaching the operator's internal network."""

import asyncio
import contextlib
import functools
import socket
import ssl
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
from django.conf import settings

from common.errors import ApiError, quoted

MAX_URL_CHARACTERS = 2000
CONNECT_SECONDS = 4

_GLOBAL_UNICAST = ip_network("2000::/3")
# Python may treat these as public: Azure's host agent, protocol assignments, and IPv4 wrapped in IPv6.
_ALSO_INTERNAL = [ip_network(text) for text in ("168.63.129.16/32", "192.0.0.0/24", "2001::/23", "2002::/16")]


@dataclass(frozen=True)
class AddressPolicy:
    """Allows public addresses, and the internal addresses that the operator lists in a setting."""

    setting: str
    example: str

    def clean_url(self, text: str) -> str:
        """Rejects an obviously internal URL. A host name is checked at each request, since its address can change."""
        url = self._parse(text.strip())
        host = url.raw_host.decode().removesuffix(".")
        # The resolver reads 2130706433 and 0x7f.1 as addresses too.
        with contextlib.suppress(socket.gaierror):
            is_local = host == "localhost" or host.endswith(".localhost")
            self._permitted("127.0.0.1" if is_local else host, socket.AI_NUMERICHOST)
        return str(url)

    def client(self, *, timeout_seconds: float) -> httpx.AsyncClient:
        """Returns an HTTP client that follows no redirects, and uses no proxy but the operator's."""
        timeout = httpx.Timeout(timeout_seconds, connect=CONNECT_SECONDS)
        return httpx.AsyncClient(
            transport=_PinnedTransport(self),
            trust_env=False,
            timeout=timeout,
            headers={"User-Agent": "Sandglass"},
        )

    def addresses_of(self, url: httpx.URL) -> list[str]:
        """Returns none for a name that only the outbound proxy can look up."""
        try:
            return self._permitted(url.raw_host.decode())
        except socket.gaierror as error:
            if settings.OUTBOUND_PROXY and settings.OUTBOUND_PROXY.may_look_up(_name_of(url)):
                return []
            raise ApiError("invalid", f"The name {url.host} does not resolve: {error.strerror}.") from None

    def is_internal(self, url: httpx.URL) -> bool:
        addresses = self.addresses_of(url)
        return bool(addresses) and not any(ip_address(each).is_global for each in addresses)

    def is_permitted(self, address: IPv4Address | IPv6Address) -> bool:
        address = getattr(address, "ipv4_mapped", None) or address
        if any(address in network for network in getattr(settings, self.setting)):
            return True
        is_odd = address.is_multicast or (address.version == 6 and address not in _GLOBAL_UNICAST)
        return address.is_global and not is_odd and not any(address in network for network in _ALSO_INTERNAL)

    def _parse(self, text: str) -> httpx.URL:
        with contextlib.suppress(httpx.InvalidURL, ValueError):
            url = httpx.URL(text)
            url.raw_host.decode().encode("idna")
            is_plain = text.isprintable() and " " not in text and len(str(url)) <= MAX_URL_CHARACTERS
            if is_plain and url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
                return url
        message = (
            f"{quoted(text.partition('?')[0])} is not an address like {self.example}, "
            f"of up to {MAX_URL_CHARACTERS:,} characters."
        )
        raise ApiError("invalid", message, field="url")

    def _permitted(self, host: str, flags: int = 0) -> list[str]:
        entries = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
        if permitted := [str(entry[4][0]) for entry in entries if self.is_permitted(ip_address(entry[4][0]))]:
            return permitted
        message = f"That is an internal address. The operator can allow it in SANDGLASS_{self.setting}."
        raise ApiError("invalid", message, field="url")


WEBHOOKS = AddressPolicy("WEBHOOKS_INTERNAL", "https://example.com/hook")
GIT = AddressPolicy("GIT_INTERNAL", "https://github.com/owner/name")
REGISTRIES = AddressPolicy("REGISTRIES_INTERNAL", "https://ghcr.io")


class _PinnedTransport(httpx.AsyncHTTPTransport):
    """Connects to the address that passed the check. Connecting by name could resolve to a different address."""

    def __init__(self, policy: AddressPolicy) -> None:
        super().__init__(verify=_tls_context())
        self._policy = policy
        self._proxied = None
        if proxy := settings.OUTBOUND_PROXY:
            url = httpx.URL(scheme="http", host=proxy.host, port=proxy.port)
            login = {"Proxy-Authorization": proxy.authorization} if proxy.authorization else {}
            self._proxied = httpx.AsyncHTTPTransport(
                verify=_tls_context(), proxy=httpx.Proxy(url, headers=login)
            )

    async def aclose(self) -> None:
        if self._proxied:
            await self._proxied.aclose()
        await super().aclose()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        addresses = await asyncio.to_thread(self._policy.addresses_of, url)
        is_public = all(ip_address(each).is_global for each in addresses)
        proxy = settings.OUTBOUND_PROXY
        if proxy and self._proxied and is_public and not proxy.is_exception(_name_of(url), addresses):
            # A company's proxy has its rules by name, so it is not given the address.
            return await self._proxied.handle_async_request(request)

        *others, last = addresses
        request.extensions["sni_hostname"] = url.raw_host.decode()
        for address in others:
            with contextlib.suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await self._send_to(address, request)
        return await self._send_to(last, request)

    async def _send_to(self, address: str, request: httpx.Request) -> httpx.Response:
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions=request.extensions,
        )
        return await super().handle_async_request(pinned)


def _name_of(url: httpx.URL) -> str:
    return url.raw_host.decode().removesuffix(".")


@functools.cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
