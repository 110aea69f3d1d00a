"""Previews, through the CLI and plain HTTP. test_previews.py in `browser` has what needs a browser."""

import hashlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from socket import SHUT_WR

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from sandglass import Sandbox
from tests.support.previews import Visitor, serve
from tests.support.processes import forget_peak, peak_mb, resident_mb
from tests.support.waiting import eventually


@pytest.fixture
def app(each_live):
    serve(sandbox := each_live.create("app"))
    return sandbox


def read_until(connection, wanted):
    seen = b""
    while wanted not in seen:
        data = connection.recv(65536)
        assert data, seen
        seen += data
    return seen


def test_a_preview_is_private_and_its_server_sees_only_localhost(each_live, app):
    live = each_live
    assert [
        (p["port"], p["program"], p["address"], p["url"])
        for p in live.json("sandboxes", "ports", "app")["ports"]
    ] == [(3000, "python3", "127.0.0.1", None)]
    url = live.cli("sandboxes", "expose", "app", "3000").stdout.decode().strip()
    assert url == f"http://3000-{app.id}.previews.localhost:{live.port}/"
    origin, stranger, owner = url[:-1], Visitor(url), Visitor(url, live.token)

    assert (stranger.get("/").status_code, Visitor(url, "sgl_wrong").get("/").status_code) == (401, 401)
    seen = owner.post(
        "/a?b=c",
        headers={
            "Authorization": "Bearer of-the-app",
            "Cookie": f"own=1; sandglass_session_{live.port}=secret; sandglass_preview=secret",
            "Origin": origin,
            "Referer": f"{url}page",
            "X-Forwarded-Host": "elsewhere",
        },
    ).json()
    usual = {"accept", "accept-encoding", "content-length", "user-agent"}
    assert {name: value for name, value in seen.items() if name not in usual} == {
        "path": "/a?b=c",
        "host": "localhost:3000",
        "authorization": "Bearer of-the-app",
        "cookie": "own=1",
        "origin": "http://localhost:3000",
        "referer": "http://localhost:3000/page",
    }
    assert "authorization" not in stranger.get("/", headers=live.headers).raise_for_status().json()

    sent = [
        ("Location", "http://localhost:3000/next"),
        ("Set-Cookie", "own=2; Domain=previews.localhost; Path=/"),
        ("Set-Cookie", "sandglass_preview=planted"),
        ("Clear-Site-Data", '"*"'),
        ("X-Accel-Redirect", "/metrics"),
    ]
    received = owner.get("/headers", params=sent).headers
    assert {name: received.get(name) for name, _ in sent} == {
        "Location": f"{url}next",
        "Set-Cookie": "own=2; Path=/",
        "Clear-Site-Data": None,
        "X-Accel-Redirect": None,
    }

    app.expose(3000, keep_host=True)
    assert owner.get("/").json().items() >= {"host": owner.url.netloc, "x-forwarded-proto": "http"}.items()
    assert [event.action for event in app.activity().events].count("preview.visit") == 1
    assert live.json("sandboxes", "unexpose", "app", "3000")["port"] == 3000
    assert owner.get("/").status_code == 404


def test_bodies_events_and_web_sockets_stream_both_ways(each_live, app):
    visitor, gateway = Visitor(app.expose(3000).url, each_live.token), each_live.service("portal.gateway")
    megabytes = 20 if each_live.backend == "qemu" else 100
    chunk = os.urandom(2**20)

    with visitor.connection() as connection:
        connection.sendall(visitor.head_for("POST /duplex", "Transfer-Encoding: chunked"))
        for word in (b"one", b"two"):
            connection.sendall(b"3\r\n%s\r\n" % word)
            read_until(connection, word)
    with visitor.web_socket() as socket:
        socket.send("hello")
        assert socket.recv(30) == "hello"
    with visitor.stream("GET", "/events") as events:
        assert next(events.iter_lines()) == "data: first"
    eventually(lambda: app.exists("events-ended"))
    with pytest.raises(httpx.TransportError):
        visitor.get("/broken")
    # A request that its visitor has given up is not repeated, as one that met a stale connection would be.
    with visitor.connection() as connection:
        connection.sendall(visitor.head_for("GET /") + visitor.head_for("GET /hanging"))
        eventually(lambda: app.exists("hanging"))
        connection.shutdown(SHUT_WR)
        connection.makefile("rb").read()
    assert app.download("hanging") == b"asked\n"

    forget_peak(gateway)
    before = resident_mb(gateway)
    upload = visitor.post(
        "/digest", content=iter([chunk] * megabytes), headers={"Content-Length": str(megabytes * 2**20)}
    )
    assert upload.text == hashlib.sha256(chunk * megabytes).hexdigest()
    with visitor.stream("GET", f"/large?megabytes={megabytes}") as download:
        assert sum(map(len, download.iter_raw())) == megabytes * 2**20
    assert peak_mb(gateway) - before < 15


def test_one_connection_carries_the_portals_requests_and_a_previews_in_turn(live):
    """That is how a proxy in front of the portal uses it."""
    serve(app := live.create())
    visitor = Visitor(app.expose(3000).url, live.token)
    to_portal = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"

    with visitor.connection() as connection:
        for turn in range(3):
            for request, answer in ((to_portal, b"ok"), (visitor.head_for(f"GET /{turn}"), b"}")):
                connection.sendall(request[:30])
                time.sleep(0.02 * turn)
                connection.sendall(request[30:])
                assert read_until(connection, answer).startswith(b"HTTP/1.1 200")
        connection.sendall(visitor.head_for("HEAD /first") + visitor.head_for("GET /second"))
        assert read_until(connection, b"/second").count(b"HTTP/1.1 200") == 2

    os.kill(live.service("portal.gateway"), signal.SIGKILL)
    eventually(lambda: "gateway exited" in (live.folder / "up.log").read_text())
    assert visitor.get("/").status_code == 200


def test_an_open_web_socket_ends_with_its_link_its_token_or_its_publicity(each_live, app):
    live, url = each_live, app.expose(3000).url
    token = live.client.create_token("visitor", scope="exec")
    link = live.json("sandboxes", "expose", "app", "3000", "--expires=1h")
    query = link["url"].partition("?")[2]

    def ends_by(change, visitor, query=""):
        with visitor.web_socket(query) as socket:
            socket.send("hello")
            assert socket.recv(30) == "hello"
            change()
            with pytest.raises(ConnectionClosed):
                socket.recv(30)
        return visitor.get(f"/?{query}").status_code

    assert Visitor(url).get(f"/?a=b&{query}").json()["path"] == "/?a=b"
    revoking = ("sandboxes", "unexpose", "app", "3000", "--link", link["links"][0]["id"])
    assert ends_by(lambda: live.json(*revoking), Visitor(url), query) == 401
    assert ends_by(lambda: live.client.revoke_token(token.id), Visitor(url, token.token)) == 401
    app.expose(3000, public=True)
    assert ends_by(lambda: app.expose(3000, public=False), Visitor(url)) == 401
    assert ends_by(lambda: None, Visitor(url), app.expose(3000, expires="4s").url.partition("?")[2]) == 401


def test_a_request_wakes_a_paused_sandbox_that_allows_it_and_keeps_it_awake(each_live):
    app = each_live.create()
    app.exec(
        "setsid python3 -m http.server 3000 >&- 2>/dev/null <&- & until nc -z localhost 3000; do sleep 0.1; done"
    )
    url = app.expose(3000, public=True).url

    def problem(url=url):
        response = Visitor(url).get("/")
        return response.status_code, response.headers["Sandglass-Error"], response.json()["message"]

    assert problem(app.expose(3001, public=True).url)[::2] == (
        502,
        "Nothing in the sandbox answers at localhost:3001. Its server may still be starting, or may have stopped.",
    )
    app.pause()
    assert problem() == (
        503,
        "not_running",
        "This preview's sandbox is paused. Ask whoever sent you here to have it resumed.",
    )

    app.set_access(start_on_connect=True)
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda _: Visitor(url).get("/").status_code, range(5))) == [200] * 5
    assert [event.detail for event in app.activity().events if event.action == "sandbox.resume"] == [
        {"reason": "A request to the preview of port 3000 woke it."}
    ]

    app.update(idle_stop="3s")
    until = time.monotonic() + 6
    while time.monotonic() < until:
        assert Visitor(url).get("/", headers={"Connection": "close"}).status_code == 200
        time.sleep(0.5)
    eventually(lambda: time.sleep(0.5) or Sandbox.get(app.id, client=each_live.client).state == "stopped", 90)
    assert problem()[:2] == (503, "not_running")
