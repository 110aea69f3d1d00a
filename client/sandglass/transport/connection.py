"""HTTP and WebSocket connections to one portal. They stay open between calls, and failed requests are retried.

httpx and websockets are imported on first use, since most CLI commands need only one of them.
"""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from sandglass.errors import Invalid, RateLimited, SandglassError, Unavailable, Unreachable, error_from
from sandglass.login import Login
from sandglass.transport.proxies import address_of, proxy_for
from sandglass.values import to_json
from sandglass.version import __version__

if TYPE_CHECKING:
    import httpx
    from websockets.asyncio.client import ClientConnection

CONNECT_SECONDS = 10
# Longer than the portal waits for a sandbox to start.
RESPONSE_SECONDS = 300
RETRY_SECONDS = 3
RATE_LIMIT_SECONDS = 30
MAX_IDLE_SOCKETS = 8
MAX_MESSAGE_BYTES = 1024 * 1024


class Retries:
    """Waits between attempts with a growing pause, and gives up once they have failed for `seconds`."""

    def __init__(self, seconds: float = RETRY_SECONDS) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._pause = 0.0
        self._rate_limit_seconds_left = RATE_LIMIT_SECONDS

    async def wait_or_raise(self, error: SandglassError) -> None:
        """Waits until the next attempt is due. An error that a retry cannot fix is raised at once."""
        if (
            isinstance(error, RateLimited)
            and error.retry_after
            and error.retry_after <= self._rate_limit_seconds_left
        ):
            self._rate_limit_seconds_left -= error.retry_after
            await asyncio.sleep(error.retry_after)
            return

        self._deadline = self._deadline or time.monotonic() + self._seconds
        if not isinstance(error, Unavailable) or time.monotonic() + self._pause > self._deadline:
            raise error
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2 + 0.1, 2)


class Connection:
    def __init__(self, login: Login) -> None:
        self.login = login
        self._headers = {"User-Agent": f"sandglass-client/{__version__}"}
        if login.token:
            self._headers["Authorization"] = f"Bearer {login.token}"
        if login.workspace:
            self._headers["Sandglass-Workspace"] = login.workspace
        self._proxy = proxy_for(login.url)
        self._http: httpx.AsyncClient | None = None
        self._idle: dict[str, list[ClientConnection]] = {}

    async def call(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        """Sends a request and returns its JSON. Retries are safe, since they all carry one idempotency key."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(to_json(body)).encode()
        response = await self.request(method, path, content, query)
        try:
            return response.json()
        except ValueError:
            raise self._not_a_portal(response.status_code) from None

    async def request(
        self, method: str, path: str, content: bytes | None, query: dict[str, Any]
    ) -> "httpx.Response":
        headers = (
            {"Idempotency-Key": new_key(), "Content-Type": "application/json"} if method != "GET" else {}
        )
        retries = Retries()
        while True:
            try:
                response = await self._client().request(
                    method, _url_with_query(path, query), content=content, headers=headers
                )
            except self._transport_errors() as error:
                await retries.wait_or_raise(self.unreachable(error))
                continue

            if response.is_success:
                return response
            await retries.wait_or_raise(self._error_from_response(response))

    async def download(self, route: str, **query: Any) -> AsyncGenerator[bytes, None]:
        import httpx

        try:
            async with self._client().stream("GET", _url_with_query(route, query)) as response:
                if not response.is_success:
                    await response.aread()
                    raise self._error_from_response(response)
                async for chunk in response.aiter_bytes(MAX_MESSAGE_BYTES):
                    yield chunk
        except (httpx.ReadError, httpx.RemoteProtocolError) as error:
            raise Unreachable(
                "The connection was lost, so the download is incomplete. Start it again."
            ) from error
        except self._transport_errors() as error:
            raise self.unreachable(error) from error

    async def pages(self, path: str, key: str, **query: Any) -> dict[str, Any]:
        """Fetches every page of a list, and returns one response with all of the rows under `key`."""
        response: dict[str, Any] = await self.call("GET", path, limit=500, **query)
        while response["next_cursor"]:
            next_page = await self.call("GET", path, limit=500, cursor=response["next_cursor"], **query)
            response[key] += next_page[key]
            response["next_cursor"] = next_page["next_cursor"]
        return response

    @contextlib.asynccontextmanager
    async def socket(self, path: str) -> AsyncIterator["ClientConnection"]:
        """Lends a WebSocket. If the `with` block ends normally, the socket is kept for the next caller."""
        from websockets.exceptions import WebSocketException

        idle = self._idle.setdefault(path, [])
        socket = None
        try:
            socket = idle.pop() if idle else await self._open(path)
            yield socket
            if len(idle) < MAX_IDLE_SOCKETS:
                idle.append(socket)
                socket = None
        except WebSocketException as error:
            # The idle sockets have most likely failed too, and each of them would use up a retry.
            _abort_all(idle)
            raise self.unreachable(error) from error
        finally:
            if socket:
                socket.transport.abort()

    async def close(self) -> None:
        for sockets in self._idle.values():
            _abort_all(sockets)
        if self._http:
            await self._http.aclose()
            self._http = None

    def unreachable(self, error: Exception) -> Unreachable:
        cause = str(error) or type(error).__name__
        via_proxy = f" through the proxy at {address_of(self._proxy)}" if self._proxy else ""
        return Unreachable(
            f"Sandglass did not answer at {self.login.url}{via_proxy} ({cause}). "
            "Is it running, and at that address?"
        )

    async def _open(self, path: str) -> "ClientConnection":
        from websockets.asyncio.client import connect

        try:
            return await connect(
                f"ws{self.login.url.removeprefix('http')}/api/v1{path}",
                additional_headers=self._headers,
                user_agent_header=None,
                proxy=self._proxy,
                compression=None,
                open_timeout=CONNECT_SECONDS,
                ping_timeout=60,
                max_size=MAX_MESSAGE_BYTES,
                # Flow control already limits what can arrive. With no queue limit, a busy reader still answers pings.
                max_queue=None,
            )
        except OSError as error:
            raise self.unreachable(error) from error

    def _client(self) -> "httpx.AsyncClient":
        import ssl

        import httpx

        self._http = self._http or httpx.AsyncClient(
            base_url=f"{self.login.url}/api/v1",
            headers=self._headers,
            timeout=httpx.Timeout(RESPONSE_SECONDS, connect=CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=50),
            # Uses the system's certificate authorities, as WebSockets do. They load slowly, and HTTP needs none.
            verify=ssl.create_default_context() if self.login.url.startswith("https") else False,
            proxy=self._proxy,
            trust_env=False,
        )
        return self._http

    def _transport_errors(self) -> tuple[type[Exception], ...]:
        import httpx

        if not (self._proxy or "").startswith("socks"):
            return (httpx.TransportError,)

        # httpx does not wrap this error in one of its own.
        from socksio import SOCKSError

        return (httpx.TransportError, SOCKSError)

    def _error_from_response(self, response: "httpx.Response") -> SandglassError:
        try:
            pause = response.headers.get("Retry-After", "")
            return error_from(response.json() | {"retry_after": int(pause) if pause.isdecimal() else None})
        except (ValueError, LookupError, TypeError):
            if response.status_code in (502, 503, 504):
                return Unavailable(
                    f"A proxy at {self.login.url} answered {response.status_code}. Is Sandglass running?"
                )
            return self._not_a_portal(response.status_code)

    def _not_a_portal(self, status: int) -> Invalid:
        return Invalid(
            f"{self.login.url} answered with status {status}, but not as a Sandglass portal does. Check the URL."
        )


def _abort_all(sockets: list["ClientConnection"]) -> None:
    while sockets:
        sockets.pop().transport.abort()


def _url_with_query(route: str, query: dict[str, Any]) -> str:
    """Uses `surrogateescape`, since a file's name in the query need not be UTF-8."""
    given = {
        name: str(value).lower() if isinstance(value, bool) else to_json(value)
        for name, value in query.items()
        if value is not None
    }
    return f"{route}?{urlencode(given, doseq=True, errors='surrogateescape')}" if given else route


def new_key() -> str:
    return os.urandom(16).hex()


def path_segment(reference: str) -> str:
    """Escapes a name or an id for use as one segment of a URL's path."""
    if not reference.strip(" .") or "/" in reference:
        raise Invalid(f"{reference!r} is not a name or an id.")
    return quote(reference.strip(), safe="", errors="replace")
