"""What is inside a sandbox, on every backend."""

import time

import pytest

from tests.support.host_daemon import report_of, wait_for_end
from tests.support.processes import processes_using
from tests.support.waiting import eventually


@pytest.mark.thorough_on_qemu
def test_a_guest_has_its_size(host):
    spec = host.boot(vcpus=2, memory_mib=8192, disk_gib=7)

    output = host.shell(
        spec, "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; df -k --output=size /workspace | tail -1"
    )
    cores, memory_kib, disk_kib = map(int, output.split())

    assert cores == 2
    assert memory_kib / 2**20 == pytest.approx(8, rel=0.06)
    assert disk_kib / 2**20 == pytest.approx(7, rel=0.06)


def test_the_image_has_its_tools_and_no_credential(host):
    spec = host.boot()
    tools = "bash git curl python3 pip node npm gcc make sudo rsync jq rg vim nano"

    host.shell(spec, f"for tool in {tools}; do command -v $tool || exit 1; done")

    assert host.shell(spec, ". /etc/os-release; echo $VERSION_ID; locale charmap").split() == ["13", "UTF-8"]
    assert int(host.shell(spec, "node --version")[1:].split(".")[0]) >= 22
    host.shell(spec, "python3 -c 'import sys, ensurepip; assert sys.version_info >= (3, 12)'")
    assert set(host.shell(spec, "cut -d: -f2 /etc/shadow").split()) <= {"*", "!", "!*"}
    assert (
        host.shell(
            spec, "find /root /home /etc/ssh /etc/apt -name '*_key' -o -name 'id_*' -o -name auth.conf"
        )
        == ""
    )


def test_clones_have_the_right_time_and_nothing_random_in_common(host):
    probe = "head -c16 /dev/urandom | base64; cat /etc/machine-id /proc/sys/kernel/random/boot_id; hostname"
    specs = [host.boot(host_name=name) for name in ("one", "two")]

    first, second = (host.shell(spec, probe).split() for spec in specs)

    assert len({*first, *second}) == 8
    before, guest_time, after = time.time(), float(host.shell(specs[0], "date +%s.%N")), time.time()
    assert before - 1 < guest_time < after + 1


def _stop(host, spec):
    host.client.stop_run(spec.id)


def _power_off(host, spec):
    host.begin(spec, "poweroff")


def _let_the_lease_end(host, spec):
    """Does nothing, because the run's lease has only a few seconds left."""


def _lose_the_daemon_until_the_lease_ends(host, spec):
    host.kill()
    eventually(lambda: not processes_using(host.directory.runs))
    host.start()


def _shut_the_host_down(host, spec):
    host.client.shut_down()
    host.restart()


@pytest.mark.parametrize(
    ("stop", "cause"),
    [
        (_stop, "stopped"),
        (_power_off, "powered_off"),
        (_let_the_lease_end, "lease_ended"),
        pytest.param(
            _lose_the_daemon_until_the_lease_ends, "lease_ended", marks=pytest.mark.thorough_on_qemu
        ),
        pytest.param(_shut_the_host_down, "host_shutdown", marks=pytest.mark.thorough_on_qemu),
    ],
)
def test_unsynced_writes_survive_every_way_of_stopping(host, stop, cause):
    spec = host.boot(lease_seconds=6 if cause == "lease_ended" else 600)
    writing = host.begin(spec, "echo mine > note; echo installed > /usr/local/bin/tool; rm /usr/bin/tree")
    while host.client.command(spec.sandbox_id, writing, wait_seconds=1).state == "running":
        host.client.renew_leases({spec.id: report_of(host.client, spec).seconds + 5})
    assert host.client.command(spec.sandbox_id, writing).exit_code == 0

    stop(host, spec)

    assert wait_for_end(host.client, spec).cause == cause
    again = host.boot(spec.sandbox_id)
    assert host.shell(again, "cat note /usr/local/bin/tool; ! test -e /usr/bin/tree").split() == [
        "mine",
        "installed",
    ]


def test_a_stop_interrupts_commands_and_keeps_their_output(host):
    spec = host.boot()
    command = host.begin(spec, "echo so far; touch begun; sleep 300")
    host.shell(spec, "until test -e begun; do sleep 0.05; done")

    host.client.stop_run(spec.id)

    assert host.client.command(spec.sandbox_id, command).state == "interrupted"
    assert host.output(spec, command) == "so far"


def test_the_agent_outlives_what_users_do_to_python(host):
    spec = host.boot()

    host.shell(
        spec, "pkill -9 python; rm -rf /usr/lib/python3.*/{asyncio,json}; kill -TERM 1; kill -INT 1; true"
    )

    assert host.shell(spec, "echo alive") == "alive"
    assert report_of(host.client, spec).state == "running"
