"""Output that stops short of its end is an error."""

import json
import threading
import uuid

import pytest
from websockets.sync.server import unix_serve

from common.errors import ApiError
from hypervisor.protocol.messages import STREAM_HEADER
from sandboxes.commands.models import Command
from sandboxes.commands.output import beginning_of
from sandboxes.models import Disk, Host, Sandbox


def output_from_a_host_that_says(tmp_path, *notices):
    def answer(socket):
        socket.send(STREAM_HEADER.pack(1, 0) + b"half")
        socket.recv()
        for notice in notices:
            socket.send(json.dumps(notice))

    with unix_serve(answer, address := str(tmp_path / "host")) as server:
        threading.Thread(target=server.serve_forever).start()
        return beginning_of(
            Command(sandbox=Sandbox(id=uuid.uuid4(), disk=Disk(host=Host(address=address)))), 100
        )


def test_a_stream_that_ends_is_whole(tmp_path):
    assert output_from_a_host_that_says(tmp_path, {"type": "end"}) == b"half"


@pytest.mark.parametrize("notices", [[], [{"type": "error", "code": "not_found", "message": "Gone."}]])
def test_a_stream_that_closes_or_fails_is_refused(tmp_path, notices):
    with pytest.raises(ApiError, match="Gone" if notices else "before the end of the output"):
        output_from_a_host_that_says(tmp_path, *notices)
