"""The agent's streams, with this machine's own pipes and terminals."""

import asyncio
import os
import tty

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypervisor.agent import streams
from hypervisor.agent.errors import RequestError
from hypervisor.agent.flow import Input, Output
from hypervisor.agent.frames import FOR_GOOD, OUTPUT_KINDS, Frame, Kind
from hypervisor.agent.pipes import LINGER_SECONDS, PipeReader
from hypervisor.agent.stream import Source


def test_what_waits_in_a_terminal_when_its_program_ends_reaches_a_reader_that_is_behind():
    async def scenario():
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(slave, False)
        frames, written = [], 0
        output = Output(lambda *frame: frames.append(frame))
        output.attach(0, window=0)
        reader = PipeReader(output, {master: Kind.STDOUT})
        try:
            while True:
                written += os.write(slave, bytes(1024))
        except BlockingIOError:
            os.close(slave)

        reader.finish(lambda: output.mark(Kind.EXIT))
        await asyncio.sleep(2 * LINGER_SECONDS)
        output.attach(0, window=2**20)
        return written, frames[-1][1]

    written, delivered = asyncio.run(scenario())

    assert delivered == written > 8192


class Reader:
    """A client that may lose frames on their way, and then attaches again at the offset that it had reached."""

    def __init__(self, window, replay_bytes):
        self.seen, self.on_the_way, self.gaps, self.window = bytearray(), [], 0, window
        self.output = Output(lambda *frame: self.on_the_way.append(frame), replay_bytes=replay_bytes)
        self.attach()

    def attach(self):
        self.on_the_way.clear()
        self.output.attach(len(self.seen), self.window)

    def take(self, count):
        for _ in range(count):
            if not self.on_the_way:
                return
            kind, offset, payload = self.on_the_way.pop(0)
            if kind == Kind.GAP:
                self.gaps += 1
                self.seen += b"?" * (offset - len(self.seen))
            assert offset == len(self.seen)
            if kind in OUTPUT_KINDS:
                self.seen += payload
                self.output.acknowledge(len(self.seen))


steps = st.lists(
    st.binary(min_size=1, max_size=30) | st.integers(1, 5) | st.sampled_from(["detach", "attach"])
)


@given(steps, st.integers(1, 60), st.sampled_from([0, 20, 10_000]))
def test_output_arrives_in_order_within_its_window_however_often_the_reader_leaves(
    steps, window, replay_bytes
):
    reader, written = Reader(window, replay_bytes), b""
    for step in steps:
        if isinstance(step, bytes):
            written += step
            reader.output.add(Kind.STDOUT, step)
        elif step == "detach":
            reader.on_the_way.clear()
            reader.output.detach()
        elif step == "attach":
            reader.attach()
        else:
            reader.take(step)
        starts = [offset for kind, offset, _ in reader.on_the_way if kind in OUTPUT_KINDS]
        assert not starts or starts[-1] - starts[0] < window

    reader.attach()
    reader.take(10_000)

    assert len(reader.seen) == len(written)
    # Only a terminal runs on without its reader, and even it keeps its replay.
    assert (reader.seen == written and not reader.gaps) or replay_bytes == 20
    assert reader.seen[-20:] == written[-20:]


@given(st.binary(max_size=60), st.lists(st.tuples(st.integers(0, 60), st.integers(1, 20))))
def test_input_that_is_sent_again_or_too_early_is_neither_doubled_nor_misplaced(data, slices):
    source = Input(lambda *frame: None)
    source.on_change = lambda: None
    for start, length in slices:
        source.receive(start, data[start : start + length])
    source.end(len(data))

    assert b"".join(source.waiting) == data[: source.received]
    assert source.has_ended == (source.received == len(data))


class Quiet(Source):
    def __init__(self, stream, request):
        self.stream = stream
        stream.begin()

    def hang_up(self):
        self.stream.finish({})


class Guest:
    def __init__(self):
        self.frames = []
        self.streams = streams.Streams(lambda frame, _: self.frames.append(frame), {"quiet": Quiet})

    def open(self, name, **changes):
        request = {"operation": "quiet", "id": name, "offset": 0, "window": 100, "grace_seconds": 60}
        self.streams.open(channel := os.urandom(16), request | changes)
        return channel

    def close(self, channel, offset=0):
        self.streams.on_frame(Frame(Kind.CLOSE, channel, offset))

    @property
    def kept(self):
        return [stream.id for stream in self.streams]


def test_an_ended_stream_waits_for_its_reader_within_a_limit_for_all(monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINGERING_BYTES", 250)

    async def scenario():
        guest = Guest()
        for name in "abcd":
            channel = guest.open(name)
            guest.streams.find(name).output.add(Kind.STDOUT, name.encode() * 100)
            guest.streams.find(name).finish({})
            guest.close(channel, FOR_GOOD if name == "d" else 0)
        assert guest.kept == ["b", "c"]

        guest.frames.clear()
        guest.open("b", offset=98)
        assert [(frame.kind, frame.payload) for frame in guest.frames[1:]] == [
            (Kind.STDOUT, b"bb"),
            (Kind.EXIT, b"{}"),
        ]
        with pytest.raises(RequestError, match="can no longer be resumed"):
            guest.open("a", offset=98)

    asyncio.run(scenario())


def test_a_stream_whose_reader_stays_away_is_hung_up_on_unless_it_is_logged():
    async def scenario():
        guest = Guest()
        for name, seconds in {"at once": 0, "soon": 0.01, "later": 60, "logged": None}.items():
            guest.open(name, grace_seconds=seconds)
        guest.streams.detach_all()
        assert guest.kept == ["soon", "later", "logged"]
        await asyncio.sleep(0.05)
        assert guest.kept == ["later", "logged"]

    asyncio.run(scenario())
