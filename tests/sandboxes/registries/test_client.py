"""The registry's client, against servers on loopback that behave as large registries do, and worse."""

import asyncio
import contextlib
import http.server
import io
import json
import threading
from ipaddress import ip_network

import pytest

from common.errors import ApiError
from sandboxes.registries import client
from tests.support.images import digest_of

BLOB = bytes(range(256)) * 40


@pytest.fixture(autouse=True)
def _quick_and_local(settings, monkeypatch):
    settings.REGISTRIES_INTERNAL = [ip_network("127.0.0.1/32")]
    monkeypatch.setattr(client, "PAUSES_SECONDS", (0.01, 0.01, 0.01))


@pytest.fixture
def serve():
    """Starts a server that gives these answers in turn, and then hangs. Each is a status, headers and a body."""
    finished = threading.Event()

    def start(*answers):
        waiting = list(answers)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                server.requests.append((self.path, self.headers))
                if not waiting:
                    finished.wait()
                    return
                status, headers, body = waiting.pop(0)
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as stack:
        yield start
        finished.set()


def download(server, said=None):
    async def fetch():
        endpoint = client.Endpoint(server.host, "me", "secret", uses_plain_http=True)
        async with client.RegistryClient(
            endpoint, "team/app", [].append if said is None else said.append
        ) as registry:
            await registry.blob(digest_of(BLOB), len(BLOB), file := io.BytesIO())
        return file.getvalue()

    return asyncio.run(fetch())


def test_a_token_is_fetched_with_the_password_and_neither_follows_a_redirect(serve):
    tokens, store = serve((200, {}, json.dumps({"token": "abc"}).encode())), serve((200, {}, BLOB))
    challenge = f'Bearer realm="http://{tokens.host}/token",service="hub"'
    registry = serve(
        (401, {"WWW-Authenticate": challenge}, b""), (307, {"Location": f"http://{store.host}/b"}, b"")
    )

    assert download(registry) == BLOB
    assert tokens.requests[0][0] == "/token?service=hub&scope=repository%3Ateam%2Fapp%3Apull"
    sent = [headers["Authorization"] for each in (tokens, registry, store) for _, headers in each.requests]
    assert sent == ["Basic bWU6c2VjcmV0", None, "Bearer abc", None]


def test_a_broken_download_goes_on_after_a_rate_limit_and_an_outage(serve):
    cut_short = (200, {"Content-Length": len(BLOB)}, BLOB[:1000])
    registry, said = (
        serve(cut_short, (429, {"Retry-After": 1}, b""), (503, {}, b""), (206, {}, BLOB[1000:])),
        [],
    )

    assert download(registry, said) == BLOB
    assert registry.requests[-1][1]["Range"] == "bytes=1000-"
    assert "limiting the rate of pulls. Trying again in 1 s." in said[1]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([], "did not answer in time"),
        ([(500, {}, b"")] * 4, "failed with status 500"),
        ([(429, {"Retry-After": 3600}, b"")], "asks for a wait of 3,600 seconds"),
        ([(200, {}, BLOB + b"more")], "sent more"),
        ([(200, {}, BLOB[::-1])], "wrong digest"),
        ([(307, {"Location": "/again"}, b"")] * 6, "redirected more than 5 times"),
        ([(307, {"Location": "http://127.0.0.2:9/"}, b"")], "internal address"),
        ([(401, {"WWW-Authenticate": 'Bearer realm="http://127.0.0.2:9/"'}, b"")], "internal address"),
        ([(401, {"WWW-Authenticate": "Bearer nonsense"}, b"")], "makes no sense"),
        ([(401, {}, b"")] * 2, "refused the password of me"),
    ],
)
def test_a_registry_that_misbehaves_gets_a_clear_error(serve, monkeypatch, answers, words):
    monkeypatch.setattr(client, "SILENCE_SECONDS", 5 if answers else 0.1)

    with pytest.raises(ApiError, match=words):
        download(serve(*answers))
