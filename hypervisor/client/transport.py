"""Connections to one host, over its Unix socket or over TLS with a pinned certificate.

urllib3 has to be subclassed for both, but a call takes a quarter of the time that it takes with httpx.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from typing import TypeVar

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import NewConnectionError
from urllib3.util import parse_url

from hypervisor.protocol.messages import KEEP_ALIVE

DEAD_PEER_OPTIONS = [*KEEP_ALIVE, (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000)]

CONNECT_SECONDS = 2

P = TypeVar("P", bound=asyncio.Protocol)

_KEPT_CONNECTIONS = 32
_PAUSES_WHILE_RESTARTING = (0.1, 0.2, 0.4, 0.8, 1, 1)

# urllib3 would log a warning for each retry. The caller reports the final outcome instead.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)


def pinned_tls_context(certificate: str) -> ssl.SSLContext:
    """Trusts only this certificate and no authority, so the host name need not be checked."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=certificate)
    return context


def over_tls(address: str, context: ssl.SSLContext) -> HTTPConnectionPool:
    class Connection(HTTPSConnection):
        def _new_conn(self) -> socket.socket:
            # Shorten the timeout only while connecting. urllib3's connect timeout would also apply to sending.
            allowed, self.timeout = self.timeout, CONNECT_SECONDS
            try:
                return super()._new_conn()
            finally:
                self.timeout = allowed

    url = parse_url(address)
    pool = HTTPSConnectionPool(
        str(url.host),
        url.port,
        maxsize=_KEPT_CONNECTIONS,
        retries=_attempts(3),
        ssl_context=context,
        assert_hostname=False,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), *DEAD_PEER_OPTIONS],
    )
    pool.ConnectionCls = Connection
    return pool


def over_unix_socket(path: str) -> HTTPConnectionPool:
    """Retries a refused connection for about four seconds, which is longer than a daemon takes to restart."""

    class Connection(HTTPConnection):
        def _new_conn(self) -> socket.socket:
            unix = socket.socket(socket.AF_UNIX)
            try:
                unix.connect(path)
                unix.settimeout(self.timeout)
            except OSError as error:
                unix.close()
                raise NewConnectionError(self, str(error)) from error
            return unix

    pool = HTTPConnectionPool("host", maxsize=_KEPT_CONNECTIONS, retries=_attempts(5))
    pool.ConnectionCls = Connection
    return pool


async def connect(protocol: Callable[[], P], address: str, context: ssl.SSLContext | None) -> P:
    """Makes a connection for asyncio. As above, a local daemon gets time to restart."""
    loop = asyncio.get_running_loop()
    if context:
        url = parse_url(address)
        async with asyncio.timeout(2 * CONNECT_SECONDS):
            opened, made = await loop.create_connection(
                protocol, str(url.host).strip("[]"), url.port or 443, ssl=context
            )
        for option in DEAD_PEER_OPTIONS:
            opened.get_extra_info("socket").setsockopt(*option)
        return made

    for seconds in _PAUSES_WHILE_RESTARTING:
        try:
            return (await loop.create_unix_connection(protocol, address))[1]
        except OSError:
            await asyncio.sleep(seconds)
    return (await loop.create_unix_connection(protocol, address))[1]


def _attempts(count: int) -> Retry:
    """Retries only the connection. The caller decides whether to repeat a request that may have arrived."""
    return Retry(connect=count - 1, read=0, other=0, backoff_factor=0.25)
