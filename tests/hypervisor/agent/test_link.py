"""The agent's end of its connection, over this machine's own pipes."""

import asyncio
import contextlib
import os
import time

from hypervisor.agent.frames import Decoder, Frame, Kind
from hypervisor.agent.link import TURN_SECONDS, Link


def test_each_of_a_burst_of_slow_requests_is_answered_before_the_next_is_begun():
    channels = [bytes([number]) * 16 for number in range(1, 5)]
    (inlet, to_agent), (from_agent, outlet) = os.pipe(), os.pipe2(os.O_NONBLOCK)
    decoder, events = Decoder(), []

    def ask(*asking):
        os.write(to_agent, b"".join(Frame(Kind.OPEN, channel).encode() for channel in asking))

    async def scenario():
        def begin(frame):
            with contextlib.suppress(BlockingIOError):
                events.extend(("answered", each.channel) for each in decoder.feed(os.read(from_agent, 4096)))
            events.append(("begun", frame.channel))
            time.sleep(2 * TURN_SECONDS)
            link.send(Frame(Kind.OPENED, frame.channel))
            if frame.channel == channels[0]:
                ask(channels[-1])
            elif frame.channel == channels[-1]:
                done.set()

        done, link = asyncio.Event(), Link(begin)
        link.open_pipes(inlet, outlet)
        ask(*channels[:-1])
        await done.wait()

    asyncio.run(scenario())
    for descriptor in (inlet, to_agent, from_agent, outlet):
        os.close(descriptor)

    assert events == [(event, channel) for channel in channels for event in ("begun", "answered")][:-1]
