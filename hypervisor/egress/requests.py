"""Passes a connection's HTTP requests on, one by one: plain ones, and those inside TLS that the proxy has opened."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from hypervisor.egress.dialing import Unreachable, proxy_headers
from hypervisor.egress.ranges import WidenedRange
from hypervisor.egress.routes import Destination, Route, clean_name
from hypervisor.egress.scrubbing import DecodingEditor, Scrubber, ScrubbingEditor, Uncheckable
from hypervisor.egress.state import ProxyState
from hypervisor.egress.substitution import Substitution
from hypervisor.egress.web_sockets import copy_scrubbed
from hypervisor.network.addresses import WEB_PORTS
from hypervisor.protocol.http_relay import (
    Client,
    Headers,
    Peer,
    ResponseEditor,
    exchange,
    header,
    headers_of,
    without,
)
from hypervisor.protocol.wires import SocketWire, both, copy

IDLE_SECONDS = 600

_HOST_HEADER = re.compile(rb"[\w.-]+(:\d+)?")


class _Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


@dataclass
class _Upstream:
    to: Destination
    route: Route
    peer: Peer[SocketWire]
    is_outbound_proxy: bool


class RequestRelay:
    """`on_request` is told where each request goes."""

    def __init__(
        self, state: ProxyState, wire: SocketWire, to: Destination, on_request: Callable[[Destination], None]
    ) -> None:
        self._state, self._client, self._connected_to, self._on_request = state, Client(wire), to, on_request
        self._upstream: _Upstream | None = None

    async def run(self) -> None:
        client = self._client
        try:
            while request := await asyncio.wait_for(client.next_request(), IDLE_SECONDS):
                await self._serve(request)
                if not client.start_next():
                    break
            await client.linger()
        finally:
            self._hang_up()

    async def _serve(self, request: h11.Request) -> None:
        try:
            await self._pass_on(request)
        except (_Refusal, Unreachable, Uncheckable) as error:
            self._hang_up()
            if not self._client.awaits_response:
                raise
            status = error.status if isinstance(error, _Refusal) else HTTPStatus.BAD_GATEWAY
            await self._client.answer(status, f"Sandglass: {error}\n".encode())

    async def _pass_on(self, request: h11.Request) -> None:
        to, route = self._decide(request)
        self._on_request(to)
        upstream = await self._connect(to, route)
        if route == Route.INTERCEPT:
            request, editor = self._with_secrets(request, to)
        elif upstream.is_outbound_proxy:
            request, editor = self._for_outbound_proxy(request, to)
        else:
            request, editor = _changed(request, headers=headers_of(request)), ResponseEditor()

        client, server = self._client, upstream.peer
        await exchange(client, server, request, editor)
        if client.has_switched:
            down = (
                copy_scrubbed(server.read_raw, client.wire, editor.scrubber)
                if isinstance(editor, DecodingEditor)
                else copy(server.read_raw, client.wire)
            )
            await both(down, copy(client.read_raw, server.wire))
        elif not server.start_next():
            self._hang_up()

    def _decide(self, request: h11.Request) -> tuple[Destination, Route]:
        to, given = self._connected_to, header(request.headers, b"host")
        host = _authority(given) if _HOST_HEADER.fullmatch(given) else ("", None)
        is_for_a_proxy = not request.target.startswith((b"/", b"*"))
        if is_for_a_proxy and _authority(request.target)[0] != host[0]:
            raise _Refusal(
                HTTPStatus.MISDIRECTED_REQUEST, "The request names one host, and its Host header another."
            )

        if to.protocol == "tls":
            if host not in ((to.name, None), (to.name, to.port)) or request.method == b"CONNECT":
                raise _Refusal(
                    HTTPStatus.MISDIRECTED_REQUEST, f"This connection carries only requests to {to}."
                )
            return to, Route.INTERCEPT

        to = to._replace(name=host[0])
        if (route := self._state.settings.route(to)) == Route.REFUSE:
            self._state.blocked.add(str(to), "policy")
            raise _Refusal(HTTPStatus.FORBIDDEN, f"The sandbox's network policy does not allow {to}.")
        # The guest is talking to a proxy of its own, such as a cache for apt.
        return to, Route.BY_ADDRESS if is_for_a_proxy and to.port not in WEB_PORTS else route

    async def _connect(self, to: Destination, route: Route) -> _Upstream:
        kept = self._upstream
        if kept and (kept.to, kept.route) == (to, route) and kept.peer.wire.is_idle:
            return kept

        self._hang_up()
        dialer, settings = self._state.dialer, self._state.settings
        if route == Route.INTERCEPT:
            wire, is_outbound_proxy = await dialer.connect(settings, to, route), False
        else:
            wire, is_outbound_proxy = await dialer.connect_for_http(settings, to, route)
        self._upstream = _Upstream(to, route, Peer(h11.CLIENT, wire), is_outbound_proxy)
        return self._upstream

    def _with_secrets(self, request: h11.Request, to: Destination) -> tuple[h11.Request, ResponseEditor]:
        """The secrets are read here, after any wait for the server, so that a change holds from the next request."""
        headers = without(headers_of(request), b"accept-encoding", b"sec-websocket-extensions")
        # No other protocol could be scrubbed.
        if header(headers, b"upgrade").lower() != b"websocket":
            headers = without(headers, b"upgrade", b"http2-settings")

        filled = Substitution(self._state.settings.secrets_for(to), headers)
        headers, scrubber, widened = filled.headers, Scrubber(filled.sensitive), None
        # Other methods and other units, as in a PUT or in an API's paging, cut no echo in two.
        if (
            filled.used
            and request.method == b"GET"
            and header(headers, b"range").lower().startswith(b"bytes")
        ):
            widened = WidenedRange.of(headers, scrubber.longest)
            headers = [*without(headers, b"range"), *([widened.request_header] if widened else [])]
        for secret in filled.used.values():
            self._state.uses.note(secret, to.name, to.port)

        headers.append((b"Accept-Encoding", b"identity"))
        return _changed(request, headers=headers), DecodingEditor(scrubber, request.method, widened)

    def _for_outbound_proxy(
        self, request: h11.Request, to: Destination
    ) -> tuple[h11.Request, ResponseEditor]:
        """Some proxies quote the whole request in an error page, with their own password."""
        if not request.target.startswith(b"/"):
            raise _Refusal(HTTPStatus.FORBIDDEN, "Another proxy cannot be used behind the outbound proxy.")
        login = proxy_headers(self._state.settings)
        is_by_name = self._state.settings.route(to) == Route.BY_NAME
        origin = f"http://{to.name if is_by_name else to.address}{'' if to.port == 80 else f':{to.port}'}"
        headers = [*without(headers_of(request), b"proxy-authorization", b"max-forwards"), *login]
        editor = ScrubbingEditor(Scrubber(value.split()[-1].decode() for _, value in login))
        return _changed(request, headers=headers, target=origin.encode() + request.target), editor

    def _hang_up(self) -> None:
        if self._upstream:
            self._upstream.peer.wire.close()
            self._upstream = None


def _authority(text: bytes) -> tuple[str, int | None]:
    """Reads a Host header, or the target of a request to a proxy. The name is empty unless it is a plain one."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text.decode("ascii") if b"://" in text[:8] else f"//{text.decode('ascii')}")
        if "@" not in url.netloc:
            return clean_name(url.hostname or ""), url.port
    return "", None


def _changed(request: h11.Request, *, headers: Headers, target: bytes = b"") -> h11.Request:
    return h11.Request(method=request.method, target=target or request.target, headers=headers)
