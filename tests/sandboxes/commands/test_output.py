"""Output that stops short of its end is an error, and a slow reader gets every byte in order."""

import asyncio
import socketserver
import threading
import tracemalloc
import uuid

import pytest

from common.errors import ApiError
from hypervisor.agent.frames import Decoder, Frame, Kind
from hypervisor.client.streams import HostConnection, HostStream
from hypervisor.protocol.messages import CommandReport, StreamSpec
from sandboxes.commands.models import Command
from sandboxes.commands.output import beginning_of
from sandboxes.models import Disk, Host, Sandbox

RUNNING = CommandReport(id=uuid.uuid4(), state="running", seconds=1, output_bytes=4, first_offset=0)
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: sandglass-streams\r\n\r\n"


def output_from_a_host_that_says(tmp_path, *last):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(4096)
            self.request.sendall(SWITCH)
            opening = next(Decoder().feed(self.request.recv(4096)))
            for kind, payload in [(Kind.OPENED, b"{}"), (Kind.STDOUT, b"half"), *last]:
                self.request.sendall(Frame(kind, opening.channel, 0, payload).encode())

    with socketserver.UnixStreamServer(address := str(tmp_path / "host"), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        return beginning_of(
            Command(sandbox=Sandbox(id=uuid.uuid4(), disk=Disk(host=Host(address=address)))), 100
        )


def test_a_stream_that_ends_is_whole(tmp_path):
    assert output_from_a_host_that_says(tmp_path, (Kind.EXIT, RUNNING.model_dump_json().encode())) == b"half"


@pytest.mark.parametrize("last", [[], [(Kind.ERROR, b'{"code": "not_found", "message": "Gone."}')]])
def test_a_stream_that_closes_or_fails_is_refused(tmp_path, last):
    with pytest.raises(ApiError, match="Gone" if last else "went away"):
        output_from_a_host_that_says(tmp_path, *last)


def test_tiny_frames_that_wait_for_a_slow_reader_take_little_memory_and_keep_their_order():
    def frames(channel):
        for offset in range(50_000):
            yield Frame(Kind.STDERR if offset % 3 else Kind.STDOUT, channel, offset, bytes([offset % 251]))

    async def scenario():
        stream = HostStream(HostConnection(), StreamSpec(operation="log", sandbox_id=uuid.uuid4()))
        tracemalloc.start()
        for frame in frames(stream.channel):
            stream.on_frame(frame)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()

        assert held < 50_000 * 6
        for frame in frames(stream.channel):
            assert await stream.receive() == frame

    asyncio.run(scenario())
