"""Neither a command nor its reader can take more than its share of the daemon."""

import asyncio
import json
import uuid

import pytest

from hypervisor.agent.frames import MAX_CHUNK, WINDOW, Frame, Kind
from hypervisor.commands.history import CommandHistory
from hypervisor.protocol.messages import CommandSpec, StreamSpec
from hypervisor.streams.attachment import Attachment
from hypervisor.streams.log_reader import LogReader

SPEC = CommandSpec(id=uuid.uuid4(), argv=["cat"], foreground=True, stdin=True, queued=True)
CHANNEL = bytes(16)


@pytest.fixture
def run(tmp_path):
    async def with_a_command(scenario):
        await scenario(CommandHistory(tmp_path).add(SPEC))

    return lambda scenario: asyncio.run(with_a_command(scenario))


def attach(command):
    frames = []
    attachment = Attachment(CHANNEL, frames.append)
    LogReader(attachment, command, StreamSpec(operation="command", sandbox_id=SPEC.id, command=SPEC)).start()
    return attachment, frames


def test_a_log_of_tiny_chunks_is_sent_a_few_at_a_time(run):
    async def scenario(command):
        for number in range(1000):
            command.log.append(1 + number % 2, b"x")
        command.finish()

        _, frames = attach(command)
        assert len(frames) < 200
        while frames[-1].kind != Kind.EXIT:
            await asyncio.sleep(0)
        assert [frame.offset for frame in frames[1:]] == list(range(1001))

    run(scenario)


def test_a_queued_command_holds_one_window_of_input_however_often_its_client_attaches(run):
    async def scenario(command):
        for offset in range(0, WINDOW + 1, MAX_CHUNK):
            attachment, frames = attach(command)
            attachment.on_frame(Frame(Kind.STDIN, CHANNEL, offset, bytes(MAX_CHUNK)))
            assert attachment.is_closed == (offset == WINDOW)
        assert json.loads(frames[-1].payload)["code"] == "too_large"

    run(scenario)


def test_acknowledgements_of_input_are_limited_by_the_input_and_the_last_is_never_lost(run):
    async def scenario(command):
        attachment, frames = attach(command)
        for offset in range(1, 1001):
            attachment.acknowledge_input(offset)
        attachment.on_frame(Frame(Kind.STDIN, CHANNEL, 999, b"x"))

        assert [frame.offset for frame in frames if frame.kind == Kind.STDIN_ACK] == [1, 1000]

    run(scenario)
