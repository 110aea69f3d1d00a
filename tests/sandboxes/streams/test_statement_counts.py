"""Caps the SQL statements of each kind of stream, from its opening message to its `end`, with authentication."""

import json

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.db.backends.utils import CursorWrapper

from hypervisor.agent.frames import Frame, Kind
from hypervisor.client.streams import HostConnection, HostStream
from hypervisor.protocol.messages import CommandReport
from portal.server.asgi import application
from tests.support.sandboxes import create
from tests.support.team import Api
from workspaces.auth import cache

# The statements of a caller's first stream, and of each that follows while the access check is cached.
CAPS = {
    "start": (6, 3),
    "connect": (4, 0),
    "terminal": (5, 1),
    "upload": (4, 1),
    "download": (4, 1),
}
FIELDS = {"start": {"command": "true"}, "connect": {"port": 80}, "terminal": {}}

_FILE = {"path": "/x", "is_folder": False, "size": 0, "mode": 0, "modified": 0, "uid": 0, "gid": 0}


async def stream_that_ends_at_once(spec, data=b""):
    stream = HostStream(HostConnection(), spec)
    end = CommandReport(id=spec.id, state="exited", exit_code=0, seconds=0, output_bytes=0, first_offset=0)
    for kind, payload in ((Kind.OPENED, json.dumps(_FILE)), (Kind.EXIT, end.model_dump_json())):
        stream.on_frame(Frame(kind, stream.channel, 0, payload.encode()))
    return stream


@pytest.fixture
def statements(monkeypatch):
    """Collects the statements of every thread. One round trip may hold several."""
    found, execute = [], CursorWrapper._execute

    def record(cursor, sql, *rest):
        found.extend(sql.split(";"))
        return execute(cursor, sql, *rest)

    monkeypatch.setattr(CursorWrapper, "_execute", record)
    return found


@pytest.mark.parametrize("kind", CAPS)
def test_a_stream_stays_within_its_cap(clock, team, fake_host, statements, monkeypatch, kind):
    monkeypatch.setattr(cache, "MAX_AGE_SECONDS", 3600)
    # A real portal has subscribed long before, and has no change to hear of.
    monkeypatch.setattr(cache, "version_of", lambda subject: 1)
    fake_host.open_stream = stream_that_ends_at_once
    api, sandbox = Api(team.member), create(team.owner)
    type(api.token).objects.update(last_used_at=sandbox.created_at)

    @async_to_sync
    async def cost(key):
        statements.clear()
        socket = WebsocketCommunicator(
            application, "/api/v1/stream", [(b"authorization", f"Bearer {api.secret}".encode())]
        )
        await socket.connect(10)
        opening = {"type": kind, "sandbox": sandbox.name, "idempotency_key": key}
        await socket.send_json_to(opening | FIELDS.get(kind, {"path": "x"}))
        while (message := await socket.receive_json_from(10))["type"] != "end":
            assert message["type"] != "error", message
        await socket.disconnect()
        return len(statements)

    assert (cost("first"), cost("second")) == CAPS[kind], statements
