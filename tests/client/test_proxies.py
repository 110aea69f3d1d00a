"""Requests and sockets take the same way to the portal, as the proxy variables say."""

import asyncio
import contextlib
import os
import socket
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from sandglass.errors import Invalid, Unreachable
from sandglass.login import Login
from sandglass.transport.connection import Connection, Retries
from sandglass.transport.proxies import proxy_for

NAME = "portal.sandglass.test"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: resolve("127.0.0.1", *rest, **more))


async def portal(request):
    if request.path.endswith("/me"):
        return web.json_response("answer")
    await (stream := web.WebSocketResponse()).prepare(request)
    await stream.send_str("message")
    await stream.receive()
    return stream


async def relay(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)


class Proxy:
    """Speaks SOCKS 5 and HTTP, leads only to the portal, and notes the protocol and host of each connection."""

    def __init__(self, portal_port):
        self.portal_port, self.seen = portal_port, []

    async def serve(self, reader, writer):
        from_portal, to_portal = await asyncio.open_connection("127.0.0.1", self.portal_port)
        if (first := await reader.readexactly(1)) == b"\5":
            await reader.readexactly(ord(await reader.readexactly(1)))
            writer.write(b"\5\0")
            name = await reader.readexactly((await reader.readexactly(5))[4] + 2)
            self.seen.append(("socks", name[:-2].decode()))
            writer.write(b"\5\0\0\1" + bytes(6))
        else:
            head = first + await reader.readuntil(b"\r\n\r\n")
            method, address = head.decode().split()[:2]
            self.seen.append(("http", urlsplit("//" + address.removeprefix("http://")).hostname))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n") if method == "CONNECT" else to_portal.write(head)
        await asyncio.gather(relay(reader, to_portal), relay(from_portal, writer))


async def request_through(connection):
    return await connection.call("GET", "/me")


async def socket_through(connection):
    async with connection.socket("/stream") as stream:
        return await stream.recv()


async def use_portal(monkeypatch, variables):
    """Returns what the proxy saw of one request and one socket."""
    await (runner := web.ServerRunner(web.Server(portal))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    proxy = Proxy(runner.addresses[0][1])
    async with await asyncio.start_server(proxy.serve, "127.0.0.1") as server:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(f"127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        connection = Connection(Login(f"http://{NAME}:{proxy.portal_port}", "token"))
        try:
            assert await request_through(connection) == "answer"
            assert await socket_through(connection) == "message"
        finally:
            await connection.close()
            await runner.cleanup()
    return proxy.seen


@pytest.mark.parametrize(
    ("variables", "protocol"),
    [
        ({"ALL_PROXY": "socks5://{}"}, "socks"),
        ({"all_proxy": "socks://{}/"}, "socks"),
        ({"ALL_PROXY": "http://{}"}, "http"),
        ({"http_proxy": "me@{}", "ALL_PROXY": "socks5://{}"}, "http"),
        ({"http_proxy": "http://{}", "no_proxy": "localhost,fd00::/8"}, "http"),
        ({"ALL_PROXY": "http://{}", "NO_PROXY": "fd00::/8, *.sandglass.test"}, None),
        ({"https_proxy": "http://{}"}, None),
    ],
)
def test_a_request_and_a_socket_go_the_same_way(monkeypatch, variables, protocol):
    assert asyncio.run(use_portal(monkeypatch, variables)) == ([(protocol, NAME)] * 2 if protocol else [])


@pytest.mark.parametrize(
    ("host", "exceptions", "is_direct"),
    [
        ("10.1.2.3", "10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8 .3", False),
        ("[fd00::1]", "localhost,fd00::/8", True),
        ("[fd00::1]:8443", "[fd00::1]:8443", True),
        ("a.example.com", ".EXAMPLE.com", True),
        ("example.com", "example.com:443", True),
        ("example.com", "example.com:8443", False),
        ("badexample.com", "example.com,,", False),
        ("example.com", "other,*", True),
        ("localhost", "", True),
    ],
)
def test_which_hosts_are_reached_without_the_proxy(monkeypatch, host, exceptions, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exceptions)

    assert proxy_for(f"https://{host}") == (None if is_direct else "http://127.0.0.1:1")


@pytest.mark.parametrize("use", [request_through, socket_through])
@pytest.mark.parametrize(
    ("scheme", "error", "cause"),
    [("ftp", Invalid, "ALL_PROXY"), ("http", Unreachable, "proxy at"), ("socks5", Unreachable, "proxy at")],
)
def test_a_proxy_that_fails_is_named_without_its_password(monkeypatch, use, scheme, error, cause):
    monkeypatch.setattr("sandglass.transport.connection.Retries", lambda: Retries(0))

    async def scenario():
        async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1") as server:
            port = server.sockets[0].getsockname()[1]
            monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{port}")
            await use(Connection(Login(f"http://{NAME}:{port}", "token")))

    with pytest.raises(error, match=cause) as raised:
        asyncio.run(scenario())
    assert "hunter2" not in raised.value.message
