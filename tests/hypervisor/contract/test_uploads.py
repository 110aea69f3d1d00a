"""An upload that is cut off leaves nothing behind."""

import asyncio
import os
import signal

from benchmarks.support.processes import descendants_of
from tests.support.host_daemon import wait_for_end
from tests.support.streams import read_to_end, upload_arguments
from tests.support.waiting import eventually


def begin_upload(host, spec):
    async def send_half():
        stream = await host.open(spec, "upload", arguments=upload_arguments("file", finish=None))
        await stream.write(b"half")
        stream.end_input()
        await read_to_end(stream)

    asyncio.run(send_half())


def test_when_the_daemon_is_killed(host):
    spec = host.boot()
    begin_upload(host, spec)

    host.restart()

    eventually(lambda: not host.shell(spec, "ls -A"))


def test_when_the_machine_crashes(host):
    spec = host.boot()

    def leave_a_temporary_file_on_the_disk():
        # On a slow machine, the agent may unlink the temporary file before the test sees it.
        begin_upload(host, spec)
        return "upload" in host.shell(spec, "sync; ls -A")

    eventually(leave_a_temporary_file_on_the_disk)
    os.kill(descendants_of(host.watchdog_of(spec))[0], signal.SIGKILL)
    wait_for_end(host.client, spec)

    assert host.shell(host.boot(spec.sandbox_id), "ls -A") == ""
