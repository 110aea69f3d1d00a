"""Connections to a sandbox's ports, through the SDK and the socket."""

import json
import queue

import pytest

from sandglass import Sandbox

SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 3000))
print("listening", flush=True)
while connection := server.accept()[0]:
    connection.sendall(bytes(900_000))
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read(), flush=True)
"""


@pytest.fixture
def sandbox(live):
    next(iter((box := live.create()).exec(["python3", "-c", SERVER], background=True)))
    return Sandbox.get(box.id, client=live.client)


def test_the_end_of_the_output_is_told_after_the_last_of_it_and_input_still_passes(sandbox):
    sent, received = queue.SimpleQueue(), bytearray()

    def answer():
        sent.put(str(len(received)))
        sent.put(None)

    for event in sandbox.connect(3000, iter(sent.get, None), on_output_end=answer):
        received += event.data

    assert b"900000" in next(iter(sandbox.command().output(offset=len("listening\n")))).data


def test_a_kill_closes_a_connection(sandbox):
    sent = queue.SimpleQueue()
    next(events := iter(connection := sandbox.connect(3000, iter(sent.get, None))))

    connection.kill()

    list(events)
    assert connection.state == "exited"
    sent.put(None)


@pytest.mark.parametrize(
    ("fields", "first_input_offset", "code"), [({"resume": True}, 0, "not_found"), ({}, 500, "conflict")]
)
def test_a_connection_that_has_gone_is_not_resumed_as_a_new_one(
    live, sandbox, fields, first_input_offset, code
):
    opening = {
        "type": "connect",
        "sandbox": sandbox.id,
        "port": 3000,
        "half_close": True,
        "idempotency_key": "a",
    }

    with live.socket() as socket:
        socket.send(json.dumps(opening | fields))
        socket.send(first_input_offset.to_bytes(9) + b"the rest")
        notices = (json.loads(each) for each in iter(lambda: socket.recv(30), None) if isinstance(each, str))

        assert next(notice for notice in notices if notice["type"] in ("error", "end")).get("code") == code
