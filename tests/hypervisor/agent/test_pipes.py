"""The agent's handling of output, with this machine's own pipes and terminals."""

import asyncio
import os
import tty

from hypervisor.agent.frames import Kind
from hypervisor.agent.pipes import LINGER_SECONDS, Output


def test_what_waits_in_a_terminal_when_its_program_ends_reaches_a_reader_that_is_behind():
    async def scenario():
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(slave, False)
        frames, written = [], 0
        output = Output(bytes(16), frames.append, {master: Kind.STDOUT}, window=-1)
        try:
            while True:
                written += os.write(slave, bytes(1024))
        except BlockingIOError:
            os.close(slave)

        output.finish(b"{}")
        await asyncio.sleep(2 * LINGER_SECONDS)
        output.acknowledge(written + 1)
        return written, frames[-1].offset

    written, delivered = asyncio.run(scenario())

    assert delivered == written > 8192
