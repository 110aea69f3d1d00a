"""Keep-alive HTTP connections to one host, over its Unix socket or over TLS with a pinned certificate.

urllib3 has to be subclassed for both, but a call takes a quarter of the time that it takes with httpx.
"""

import logging
import socket
import ssl

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import NewConnectionError
from urllib3.util import parse_url

from hypervisor.protocol.messages import KEEP_ALIVE

DEAD_PEER_OPTIONS = [*KEEP_ALIVE, (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 10_000)]

CONNECT_SECONDS = 2

_KEPT_CONNECTIONS = 32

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


def _attempts(count: int) -> Retry:
    """Retries only the connection. The caller decides whether to repeat a request that may have arrived."""
    return Retry(connect=count - 1, read=0, other=0, backoff_factor=0.25)
