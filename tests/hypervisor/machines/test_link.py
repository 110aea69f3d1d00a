"""Whatever a guest sends in place of the agent's protocol, the daemon carries on."""

import asyncio
import json
import os
import socket
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypervisor.agent.frames import (
    FILLER_LENGTH,
    MAX_PAYLOAD,
    OUTPUT_KINDS,
    Decoder,
    Frame,
    Kind,
    ProtocolError,
)
from hypervisor.client.streams import HostConnection, HostStream, json_in
from hypervisor.commands.history import CommandHistory
from hypervisor.machines.link import Link
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandReport, CommandSpec, StreamSpec
from hypervisor.streams.attachment import Attachment
from hypervisor.streams.relay import Relay

COMMAND = uuid.UUID(int=1)
WINDOW = 50
# These stand for the channels that the daemon has open.
CHANNELS = [
    name.encode().ljust(16, b".") for name in ("logged command", "relayed port", "relayed file", "call")
]

anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["exited", "killed", "invalid", "\0\ud800"]),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(
            st.sampled_from(["state", "exit_code", "seconds", "output_bytes", "code", "message"]), inner
        )
    ),
    max_leaves=6,
)
too_deep = st.builds(lambda: b"[" * 100_000)
plausible = st.sampled_from([b"{}", bytes(40), b'{"state": "exited", "exit_code": 3}'])
payloads = (
    plausible | st.binary(max_size=40) | anything.map(lambda value: json.dumps(value).encode()) | too_deep
)
offsets = st.sampled_from([0, 0, 0, 1, 40, 80, 2**64 - 1])
kinds = st.sampled_from(Kind) | st.sampled_from([Kind.STDOUT, Kind.EXIT])
frames = st.builds(Frame, kinds, st.sampled_from([*CHANNELS, bytes(16)]), offsets, payloads)
# Random frames seldom get far into a stream, so some noise begins as the protocol wants.
beginnings = st.sampled_from(
    [
        b"".join(
            Frame(kind, channel, offset, payload).encode()
            for channel in CHANNELS
            for kind, offset, payload in steps
        )
        for steps in (
            [],
            [(Kind.OPENED, 0, b"{}")],
            [(Kind.OPENED, 0, b"{}"), (Kind.STDOUT, 0, bytes(40)), (Kind.STDERR, 40, bytes(40))],
        )
    ]
)


async def greeted(version=None):
    """Returns a link, and the guest's end of it."""
    ours, theirs = socket.socketpair()
    _, link = await asyncio.get_running_loop().create_unix_connection(Link, sock=ours)
    reader, guest = await asyncio.open_unix_connection(sock=theirs)
    greeting = asyncio.create_task(link.greet())
    (hello,) = Decoder().feed(await reader.read(100))
    guest.write(hello._replace(offset=version or hello.offset).encode())
    await greeting
    return link, guest


def relayed(link, operation):
    """Returns the portal's end of a stream that the daemon relays."""
    spec = StreamSpec(operation=operation, sandbox_id=COMMAND, window=WINDOW)
    stream = HostStream(HostConnection(), spec)
    attachment = Attachment(stream.channel, stream.on_frame)
    (relay := Relay(attachment, spec)).start(link, {})
    attachment.serve_with(relay)
    return stream


async def as_the_portal_sees(stream):
    """Returns the output, and then the result or the error. The stream is never acknowledged."""
    output = b""
    try:
        await stream.opened()
        while (frame := await stream.receive()).kind != Kind.EXIT:
            output += frame.payload if frame.kind in OUTPUT_KINDS else b""
        return output, json_in(frame)
    except HostError as error:
        return output, error


async def converse(folder, noise):
    failures = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: failures.append(context))
    link, guest = await greeted()

    command = CommandHistory(folder).add(spec := CommandSpec(id=COMMAND, argv=["true"]))
    command.begin(link, spec)
    streams = [relayed(link, "port"), relayed(link, "download")]
    call = asyncio.create_task(link.call("ping"))
    await asyncio.sleep(0)
    for name, channel in zip(CHANNELS, link.channels, strict=True):
        noise = noise.replace(name, channel)
    guest.write(noise)
    guest.write_eof()

    (answer,) = await asyncio.gather(call, return_exceptions=True)
    await link.wait_closed()
    guest.close()
    command.finish()
    assert not failures
    return answer, command.report(), [await as_the_portal_sees(stream) for stream in streams]


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 500)))
@given(beginnings, st.lists(frames.map(Frame.encode) | st.binary(max_size=40), max_size=6).map(b"".join))
def test_noise_ends_in_an_answer_or_an_error_and_never_a_crash(beginning, noise):
    with tempfile.TemporaryDirectory() as folder:
        answer, report, (port, file) = asyncio.run(
            asyncio.wait_for(converse(Path(folder), beginning + noise), 10)
        )

    for result in (answer, port[1], file[1]):
        assert isinstance(result, dict) or (isinstance(result, HostError) and result.message.isprintable())
    for outcome in (report, *([CommandReport(**port[1])] if isinstance(port[1], dict) else [])):
        assert outcome.exit_code is None or 0 <= outcome.exit_code <= 255
    # Only the frame that crosses the end of the window may be long.
    assert all(len(output) < WINDOW + max(40, len(noise)) for output, _ in (port, file))


@pytest.mark.parametrize(
    "flood",
    [
        [(Kind.STDOUT, offset, b"x") for offset in range(WINDOW + 1)],
        [(Kind.STDOUT, 0, b"x"), (Kind.GAP, 1000, b"")],
        [(Kind.OUTPUT_END, 0, b"")] * 2,
        [(Kind.OPENED, 0, b"{}")],
    ],
    ids=["past the window", "a late gap", "two ends", "opened twice"],
)
def test_a_guest_cannot_send_the_portal_frames_without_limit(flood):
    async def scenario():
        link, guest = await greeted()
        relayed(link, "port")
        (channel,) = link.channels
        for kind, offset, payload in [(Kind.OPENED, 0, b"{}"), *flood[:-1]]:
            guest.write(Frame(kind, channel, offset, payload).encode())
        assert not await link.closes_within(0.05)

        guest.write(Frame(flood[-1][0], channel, *flood[-1][1:]).encode())
        assert await link.closes_within(10)
        return link.violation

    assert "beyond its window" in asyncio.run(scenario())


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 500)))
@given(
    st.lists(frames.map(Frame.encode) | st.binary(max_size=40), max_size=6).map(b"".join),
    st.integers(1, 100),
    st.booleans(),
)
def test_any_bytes_decode_the_same_however_they_are_cut(data, size, expects_filler):
    def decode(size):
        decoder, found = Decoder(expects_filler=expects_filler), []
        try:
            for start in range(0, len(data), size):
                for frame in decoder.feed(data[start : start + size]):
                    found.append(frame)
        except ProtocolError as error:
            found.append(str(error))
        return found

    assert decode(size if len(data) < 5000 else 997 * size) == decode(MAX_PAYLOAD)


@given(st.lists(frames, max_size=5), st.integers(1, 5000))
def test_frames_survive_being_cut_anywhere(sent, size):
    data, decoder = b"".join(frame.encode() for frame in sent), Decoder()

    assert [
        frame for start in range(0, len(data), size) for frame in decoder.feed(data[start : start + size])
    ] == sent


@given(st.integers(1, 130))
def test_filler_clears_half_a_frame(cut):
    half, whole = Frame(Kind.STDIN, bytes(16), 0, b"x" * 200).encode()[:cut], Frame(Kind.HELLO, b"h" * 16)

    assert list(Decoder(expects_filler=True).feed(half + bytes(FILLER_LENGTH) + whole.encode())) == [whole]


def test_only_the_agent_puts_up_with_a_broken_frame():
    with pytest.raises(ProtocolError, match="closing byte"):
        list(Decoder().feed(Frame(Kind.STDOUT, bytes(16)).encode()[:-1] + b"?"))


def test_an_agent_of_another_version_is_refused_by_name():
    with pytest.raises(HostError, match="Its agent speaks version 99 of the protocol"):
        asyncio.run(greeted(version=99))
