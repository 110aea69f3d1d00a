"""A sandbox that runs out of memory loses its largest process, is told so, and lives on."""

import shlex
from pathlib import Path

import pytest

from hypervisor.machines.cgroups import Cgroup
from hypervisor.system.records import read_record
from tests.support.host_daemon import confirmed_cgroup, report_of, wait_for_end
from tests.support.waiting import eventually

REASON = "sandglass: The sandbox ran out of memory, so a process of this command was killed."
PYTHON_HOG = "python3 -c " + shlex.quote("kept = []\nwhile True: kept.append(b'x' * 10**7)")
# Like hundreds of processes, these take more of gVisor's own memory than the host allows for that.
FULL_PIPES = """
import fcntl, os, time
for _ in range(190):
    os.write(writer := os.pipe()[1], b"x" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 2**20))
open("full", "w").close()
time.sleep(600)
"""

pytestmark = pytest.mark.thorough_on_qemu


@pytest.fixture
def small(host):
    memory_mib = 256 if host.backend == "gvisor" else 512
    host.client.prepare_boot(vcpus=1, memory_mib=memory_mib)
    spec = host.boot(memory_mib=memory_mib)
    confirmed_cgroup(host, spec)
    return spec


def outcome_of(host, spec, command):
    report = host.client.command(spec.sandbox_id, command, wait_seconds=170)
    return report.state, report.exit_code, REASON in host.output(spec, command)


def memory_limit(host, spec):
    cgroup = Cgroup(read_record(host.directory.runs / str(spec.id) / "cgroup.json"))
    return Path(
        cgroup.folders["memory"], "memory.max" if cgroup.is_v2 else "memory.limit_in_bytes"
    ).read_text()


@pytest.mark.parametrize(
    "hog",
    ["tail /dev/zero", "dd if=/dev/zero of=/dev/null bs=2600M", PYTHON_HOG],
    ids=lambda hog: hog.split()[0],
)
def test_a_hog_is_killed_with_the_reason_and_the_rest_lives_on(host, small, hog):
    if host.backend == "qemu" and hog.startswith("dd"):
        # Linux refuses outright a buffer that is larger than all of its memory.
        hog = "dd if=/dev/zero of=/dev/null bs=440M"
    limit = memory_limit(host, small)
    bystander = host.begin(small, "until test -e go; do sleep 0.5; done")

    assert outcome_of(host, small, host.begin(small, hog)) == ("exited", 137, True)

    eventually(lambda: memory_limit(host, small) == limit)
    host.shell(small, "touch go")
    assert outcome_of(host, small, bystander) == ("exited", 0, False)
    assert report_of(host.client, small).state == "running"


@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_a_hog_whose_memory_the_hosts_kernel_fills_is_killed_too(host):
    """The limit is then reached inside one of gVisor's own system calls."""
    confirmed_cgroup(host, spec := host.boot(memory_mib=2048))

    hog = host.begin(spec, "dd if=/dev/urandom of=/dev/null bs=4300M iflag=fullblock")

    assert outcome_of(host, spec, hog) == ("exited", 137, True)


def test_several_hogs_are_killed_in_turn_and_their_terminal_is_told_at_once(host, small):
    line = "for n in 1 2 3; do tail /dev/zero & done; wait; echo survived; exec sleep 600"

    command = host.begin(small, line, terminal=(24, 200))

    def is_done():
        assert host.client.command(small.sandbox_id, command).state == "running"
        return "survived" in host.output(small, command)

    eventually(is_done, seconds=170)
    eventually(lambda: f"{REASON} A larger size has more.\r\n" in host.output(small, command))


@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_many_small_hogs_are_killed_until_the_rest_fit(host, small):
    limit = memory_limit(host, small)
    host.begin(small, f"python3 -c {shlex.quote(FULL_PIPES)}")
    host.shell(small, "until test -e full; do sleep 0.2; done")

    hogs = host.begin(small, "for n in $(seq 25); do dd if=/dev/zero bs=12M | sleep 600 & done; wait")

    eventually(lambda: REASON in host.output(small, hogs), seconds=120)
    eventually(lambda: memory_limit(host, small) == limit, seconds=120)
    assert report_of(host.client, small).state == "running"


def test_files_that_are_larger_than_the_memory_kill_nothing(host, small):
    assert host.shell(small, "head -c 900M /dev/zero > big; cat big | wc -c") == str(900 * 2**20)


@pytest.mark.thorough
@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_a_machine_that_does_not_give_the_memory_back_is_ended(host, small):
    host.shell(small, "echo kept > note")

    host.begin(small, "mount -t tmpfs -o size=4g none /mnt; head -c 600M /dev/zero > /mnt/held")

    assert eventually(lambda: report_of(host.client, small).cause, seconds=170) == "out_of_memory"
    wait_for_end(host.client, small)
    assert host.shell(host.boot(small.sandbox_id), "cat note") == "kept"
