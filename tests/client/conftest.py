"""Runs the SDK and the CLI in this process, against a stand-in for the portal."""

import sys

import httpx
import pytest

from sandglass import cli
from sandglass.transport.connection import Connection


@pytest.fixture
def sent(monkeypatch):
    """The requests that reach a portal which answers each with a running sandbox."""
    requests = []

    def answer(request):
        requests.append(request)
        return httpx.Response(
            200,
            json={
                "id": "box",
                "name": "box",
                "state": "running",
                "cloning": False,
                "persistent": True,
                "sandboxes": [],
                "next_cursor": None,
            },
        )

    portal = httpx.AsyncClient(base_url="http://127.0.0.1:1", transport=httpx.MockTransport(answer))
    monkeypatch.setattr(Connection, "_client", lambda _: portal)
    monkeypatch.setenv("SANDGLASS_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("SANDGLASS_TOKEN", "token")
    return requests


@pytest.fixture
def run_cli(monkeypatch):
    """Runs a command line, and returns its exit code."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sandglass", *line.split()])
        monkeypatch.setattr(cli.gc, "freeze", lambda: None)
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code

    return run
