"""An upload that is cut off, or that the host cannot store, leaves nothing behind."""

import asyncio
import os
import signal

import pytest

from benchmarks.support.processes import descendants_of
from hypervisor.client.host import HostError
from tests.support.full_pool import filled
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


def test_when_the_pool_is_full(host):
    spec = host.boot(disk_gib=1)
    host.shell(spec, "echo old > file; sync")
    # The journal and the inodes get real space, as on a disk that has been in use, so that only the content is lost.
    with (host.pool.sandboxes / str(spec.sandbox_id) / "disk.ext4").open("r+b") as disk:
        os.posix_fallocate(disk.fileno(), 0, 52 * 2**20)

    async def upload():
        stream = await host.open(spec, "upload", arguments=upload_arguments("file"))
        await stream.write(os.urandom(8 * 2**20))
        stream.end_input()
        await read_to_end(stream)

    with filled(host.pool) as is_full:
        if not is_full:
            pytest.skip("The pool is a folder of this machine's own file system.")
        with pytest.raises(HostError, match=r"Input/output|Read-only|full or faulty"):
            asyncio.run(upload())
        if host.backend == "gvisor":
            assert wait_for_end(host.client, spec).cause == "host_disk_error"
    host.client.stop_run(spec.id)
    wait_for_end(host.client, spec)

    assert host.shell(host.boot(spec.sandbox_id), "ls -A; head -c 3 file | cat -v").split() == ["file", "old"]


@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_a_lost_write_that_gvisor_hides_from_a_program_ends_the_run(host):
    spec = host.boot()
    host.begin(spec, "while sleep 0.2; do head -c 100K /dev/urandom >> file; sync file; done")

    with filled(host.pool) as is_full:
        if not is_full:
            pytest.skip("The pool is a folder of this machine's own file system.")
        assert wait_for_end(host.client, spec).cause == "host_disk_error"
