"""Whatever a guest sends in place of the agent's protocol, the daemon carries on."""

import asyncio
import json
import socket
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypervisor.agent.frames import FILLER_LENGTH, Decoder, Frame, Kind
from hypervisor.commands.history import CommandHistory
from hypervisor.machines.link import Link
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandSpec

COMMAND = uuid.UUID(int=1)
# Stands for the channel of the call that is waiting.
CALL = b"the pending call"

anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["exited", "killed", "invalid", "\0\ud800"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(
            st.sampled_from(["state", "exit_code", "result", "error", "code", "message"]), inner
        )
    ),
    max_leaves=6,
)
too_deep = st.builds(lambda: b"[" * 100_000)
payloads = st.binary(max_size=40) | anything.map(lambda value: json.dumps(value).encode()) | too_deep
offsets = st.sampled_from([0, 0, 1, 2**64 - 1])
frames = st.builds(
    Frame, st.sampled_from(Kind), st.sampled_from([COMMAND.bytes, CALL, bytes(16)]), offsets, payloads
)


async def converse(folder, noise):
    ours, theirs = socket.socketpair()
    link = Link(*await asyncio.open_unix_connection(sock=ours))
    reader, guest = await asyncio.open_unix_connection(sock=theirs)

    greeting = asyncio.create_task(link.greet())
    guest.write(await reader.read(100))
    await greeting

    command = CommandHistory(folder).add(CommandSpec(id=COMMAND, argv=["true"]))
    command.begin(link)
    call = asyncio.create_task(link.call("ping"))
    (request,) = Decoder().feed(await reader.read(1000))
    guest.write(noise.replace(CALL, request.channel))
    guest.write_eof()

    (answer,) = await asyncio.gather(call, return_exceptions=True)
    await link._pump
    guest.close()
    command.finish("interrupted")
    return answer, command.report()


@settings(max_examples=400)
@given(st.lists(frames.map(Frame.encode) | st.binary(max_size=40), max_size=6).map(b"".join))
def test_noise_ends_in_an_answer_or_an_error_and_never_a_crash(noise):
    with tempfile.TemporaryDirectory() as folder:
        answer, report = asyncio.run(asyncio.wait_for(converse(Path(folder), noise), 10))

    assert isinstance(answer, dict) or (isinstance(answer, HostError) and answer.message.isprintable())
    assert report.exit_code is None or 0 <= report.exit_code <= 255
    assert report.output_bytes <= len(noise)


@given(st.lists(frames, max_size=5), st.integers(1, 5000))
def test_frames_survive_being_cut_anywhere(sent, size):
    data, decoder = b"".join(frame.encode() for frame in sent), Decoder()

    assert [
        frame for start in range(0, len(data), size) for frame in decoder.feed(data[start : start + size])
    ] == sent


@given(st.integers(1, 130))
def test_filler_clears_half_a_frame(cut):
    half, whole = Frame(Kind.STDIN, bytes(16), 0, b"x" * 200).encode()[:cut], Frame(Kind.HELLO, b"h" * 16)

    assert list(Decoder().feed(half + bytes(FILLER_LENGTH) + whole.encode())) == [whole]


def test_an_agent_of_another_version_is_refused_by_name():
    async def greet():
        ours, theirs = socket.socketpair()
        link = Link(*await asyncio.open_unix_connection(sock=ours))
        reader, guest = await asyncio.open_unix_connection(sock=theirs)
        greeting = asyncio.create_task(link.greet())
        (hello,) = Decoder().feed(await reader.read(100))
        guest.write(hello._replace(offset=99).encode())
        await greeting

    with pytest.raises(HostError, match="Its agent speaks version 99 of the protocol"):
        asyncio.run(greet())
