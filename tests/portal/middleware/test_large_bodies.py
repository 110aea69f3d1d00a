"""The largest bodies of unknown keys, wrong items and deep nesting, sent to a real portal."""

import json
import re
import subprocess
import time

import pytest
from django.urls import reverse

from portal.api.root import api
from tests.support.live import Browser
from tests.support.processes import forget_peak, peak_mb, resident_mb, status
from tests.support.routes import PAGES, ROUTES, page_patterns, path_of

MIB = 2**20
# As docs/api.md states them.
ANY_BYTES, JSON_BYTES, FORM_BYTES, MESSAGE_BYTES, VALUES = 8 * MIB, 2 * MIB, 4 * MIB, MIB, 50_000
CHARACTERS = 750_000
MAX_GROWTH_MB = 50
ID = "00000000-0000-4000-8000-000000000000"
FORM = "application/x-www-form-urlencoded"


def repeated(head, item, tail, size):
    return head + item * ((size - len(head) - len(tail)) // len(item)) + tail


def keys(count, value=b"1"):
    return b"{%s}" % b",".join(b'"%06x":%s' % (number, value) for number in range(count))


def words(characters):
    return " ".join(f"{number:x}" for number in range(characters // 4))[:characters]


def bad_documents(size):
    return {
        "unknown keys": keys(size // 11 - 1),
        "one unknown key": repeated('{"😀'.encode(), b"a", b'":1}', size),
        "wrong items": repeated(b'{"only":[', b"[],", b"1]}", size),
        "deep nesting": b"[" * (size // 2) + b"]" * (size // 2),
    }


def bad_fields(rule, schema):
    """As many unknown keys as a body may hold, and as many wrong items in each list and map that the route takes."""
    operations = schema["paths"].get("/api/v1" + rule.route.replace("@", "/sandboxes/{sandbox}"), {})
    body = json.dumps(operations.get(rule.method.lower(), {}).get("requestBody"))
    for model in re.findall(r"schemas/(\w+)", body):
        yield "unknown keys within the limits", keys(VALUES - 10)
        for name, field in schema["components"]["schemas"][model]["properties"].items():
            if '"array"' in json.dumps(field):
                yield name, json.dumps({name: [1] * (VALUES - 10)}).encode()
                for size in (CHARACTERS - 100, JSON_BYTES - 100) if name in ("allow", "only") else ():
                    yield f"words in {name}", json.dumps({name: [words(size)]}).encode()
            if '"object"' in json.dumps(field):
                yield name, b'{"%s":%s}' % (name.encode(), keys(VALUES - 10))


class Blanks(dict):
    def __missing__(self, name):
        return {"workspace": "main", "uidb36": "1", "pk": 1, "port": 1}.get(name, ID)


class Portal:
    def __init__(self, pid):
        self._pid, self.slowest = pid, (0, "")
        forget_peak(pid)
        self._before = resident_mb(pid)

    @property
    def growth_mb(self):
        return peak_mb(self._pid) - self._before

    def answer(self, what, send, *arguments, **options):
        began = time.monotonic()
        answer = send(*arguments, **options)
        self.slowest = max(self.slowest, (time.monotonic() - began, what))
        assert self.growth_mb < MAX_GROWTH_MB, what
        return answer

    def refuses(self, kind, client, method, path, body, content_type="application/json"):
        what, options = f"{kind}: {method} {path}", {"content": body, "timeout": 30}
        response = self.answer(
            what, client.request, method, path, headers={"Content-Type": content_type}, **options
        )
        assert 400 <= response.status_code < 500, what
        assert response.status_code != 429, what
        assert len(response.content) < 20_000, what


def limit_data(pid, size):
    """As the portal's own user, who needs no capability to change a soft limit."""
    owner = {"user": int(status(pid, "Uid")), "group": int(status(pid, "Gid"))}
    subprocess.run(["prlimit", f"--pid={pid}", f"--data={size}:"], check=True, **owner)


@pytest.fixture
def portal(live):
    """Its memory is capped, so that a failure costs this machine little. `pytest -rP` shows the figures."""
    pid = live.service("portal.server.daphne")
    Browser(live.url).get(live.sign_in_link())
    limit_data(pid, int(status(pid, "VmData")) * 1024 + 512 * MIB)
    yield (watched := Portal(pid))
    limit_data(pid, "unlimited")
    print(f"Grew by {watched.growth_mb:.0f} MB. Slowest: {watched.slowest[0]:.2f} s, {watched.slowest[1]}")


def test_every_route_of_the_api_refuses_them_with_flat_memory(live, portal):
    documents = bad_documents(JSON_BYTES) | {"the largest body": keys(ANY_BYTES // 11 - 1)}
    schema = api.get_openapi_schema()

    # A chunk of an archive may hold any bytes.
    for rule in (rule for rule in ROUTES if rule[:2] != ("PUT", "/image-uploads/{upload}")):
        for kind, body in (*documents.items(), *bad_fields(rule, schema)):
            portal.refuses(kind, live.api, rule.method, path_of(rule, Blanks()), body)


def test_every_form_refuses_them_with_flat_memory(live, portal):
    (browser := Browser(live.url)).submit(live.sign_in_link())
    multipart = "multipart/form-data; boundary=b"
    unknown_keys = repeated(b"", b"a=1&", b"", FORM_BYTES)
    others = {
        "empty parts": (repeated(b"", b"--b\r\n\r\n\r\n", b"--b--", FORM_BYTES), multipart),
        "one escaped key": (repeated(b"", b"%41", b"=1", FORM_BYTES), FORM),
        "deep nesting": (b"[" * ANY_BYTES, "application/json"),
    }

    for name in {rule.route: None for rule in PAGES}:
        path = reverse(name, kwargs={blank: Blanks()[blank] for blank in page_patterns()[name]})
        portal.refuses("unknown keys", browser, "POST", path, unknown_keys, FORM)
    for kind, (body, content_type) in others.items():
        portal.refuses(kind, browser, "POST", "/account/login/", body, content_type)


def test_the_socket_refuses_them_with_flat_memory(live, portal):
    def opening(document):
        return b'{"type":"start","sandbox":"any",' + document.removeprefix(b"{")

    documents = bad_documents(MESSAGE_BYTES - 100) | {
        "unknown keys within the limits": keys(VALUES - 10),
        "wrong arguments": json.dumps({"command": [1] * (VALUES - 10)}).encode(),
        "wrong variables": b'{"env":%s}' % keys(VALUES - 10),
    }
    messages = {kind: opening(document) for kind, document in documents.items()}

    with live.socket() as client:
        for kind, message in (messages | {"deep nesting": documents["deep nesting"]}).items():
            client.send(message.decode())
            assert json.loads(portal.answer(kind, client.recv, 30))["code"] in ("invalid", "too_large")
