"""The limits that Daphne is given."""

import json
import socket

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.live import Browser
from tests.support.processes import forget_peak, peak_mb, resident_mb
from tests.support.waiting import eventually


@pytest.fixture
def growth_mb(live):
    portal = live.service("portal.server.daphne")
    forget_peak(portal)
    before = resident_mb(portal)
    return lambda: peak_mb(portal) - before


@pytest.mark.parametrize("headers", [{"Content-Length": "500000000"}, {}], ids=["declared", "chunked"])
def test_a_huge_anonymous_body_is_refused_with_flat_memory(live, growth_mb, headers):
    body = (bytes(1_000_000) for _ in range(500))

    response = httpx.post(f"{live.url}/api/v1/sandboxes", content=body, headers=headers, trust_env=False)

    assert (response.status_code, response.json()["code"]) == (413, "too_large")
    assert growth_mb() < 20


def test_the_refusal_comes_before_any_of_the_body(live):
    with socket.create_connection(("127.0.0.1", live.port), timeout=10) as client:
        client.sendall(
            b"POST / HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 500000000\r\n\r\n"
        )

        assert client.recv(100).startswith(b"HTTP/1.1 413")


def test_a_download_goes_no_faster_than_its_reader(live, growth_mb):
    box = live.json("sandboxes", "create", "--size", "1vcpu-2gb")["name"]
    live.exec(box, "head -c 60000000 /dev/zero")
    path = f"/sandboxes/{box}/commands/last/output"

    with live.api.stream("GET", path) as stalled:
        # By the time that this one is done, an unpaced server would hold all of the other.
        assert len(live.api.get(path).content) == 60_000_000
        assert growth_mb() < 30
        assert len(stalled.read()) == 60_000_000


def test_a_socket_explains_bad_messages_and_stays_open(live):
    with live.socket() as client:
        for message, words in [
            ("[", "JSON object"),
            ('{"type": "dance"}', "'start', 'terminal'"),
            ('{"type": "start", "sandbox": "x"}', "'command'"),
            ('{"type": "attach", "sandbox": "x", "command": "last"}', "no sandbox"),
        ]:
            client.send(message)
            assert words in json.loads(client.recv(10))["message"]


def test_a_socket_without_a_token_is_told_so(live):
    with live.socket(additional_headers={}) as client:
        assert json.loads(client.recv(10))["code"] == "unauthorized"


def test_a_cookie_socket_opens_only_from_the_portals_own_origin(live):
    (browser := Browser(live.url)).submit(live.sign_in_link())
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}

    with live.socket("changes", additional_headers=cookies, origin=live.url) as client:
        assert eventually(lambda: json.loads(client.recv(10))) == {"type": "changed"}
    with pytest.raises(InvalidStatus, match="403"):
        live.socket("changes", additional_headers=cookies, origin="http://127.0.0.1:1")
