"""A warm machine is handed out once, takes its sandbox's identity and policy, and leaves nothing behind."""

import os
import signal
import time
import uuid

import pytest

from hypervisor.protocol.messages import NetworkPolicy, WarmPoolCounts
from tests.support.host_daemon import SMALL, report_of
from tests.support.waiting import eventually
from tests.support.world import PUBLIC

TARGET = WarmPoolCounts(disk_gib=5, blank_disks=1, machines=[(SMALL["vcpus"], SMALL["memory_mib"], 1)])
FETCH = f"echo ping | nc -W1 -w2 {PUBLIC} 80 2>&- | grep -q ping && echo reached || echo refused"


@pytest.fixture
def warm_host(host):
    host.client.set_warm_pool_target(TARGET)
    wait_for_warm_pool(host)
    yield host
    host.client.set_warm_pool_target(WarmPoolCounts())


def wait_for_warm_pool(host):
    eventually(lambda: host.client.report().warm_pool_ready == TARGET, seconds=120)


@pytest.mark.thorough_on_qemu
def test_a_machine_that_boots_while_a_snapshot_is_deleted_joins_the_pool(warm_host):
    warm_host.client.stop_run(warm_host.boot().id)

    def is_full_again():
        warm_host.client.delete_snapshot(uuid.uuid4())
        return warm_host.client.report().warm_pool_ready == TARGET

    eventually(is_full_again, seconds=60)
    assert len(list(warm_host.directory.warm.iterdir())) == 1


def test_each_warm_machine_is_used_once_and_counts_from_then(warm_host):
    assert warm_host.client.report().runs == []
    began = time.monotonic()
    first = warm_host.boot(host_name="first", network=NetworkPolicy(mode="none"))

    assert report_of(warm_host.client, first).from_warm_pool
    assert report_of(warm_host.client, first).seconds <= time.monotonic() - began
    assert warm_host.shell(first, f"hostname; cat /etc/machine-id; echo mine > note; {FETCH}").split() == [
        "first",
        first.sandbox_id.hex,
        "refused",
    ]
    before, guest_time, after = time.time(), float(warm_host.shell(first, "date +%s.%N")), time.time()
    assert before - 1 < guest_time < after + 1
    warm_host.client.stop_run(first.id)

    wait_for_warm_pool(warm_host)
    second, again = warm_host.boot(), warm_host.boot(first.sandbox_id)
    assert [report_of(warm_host.client, spec).from_warm_pool for spec in (second, again)] == [True, False]
    assert warm_host.shell(second, f"ls; {FETCH}") == "reached"
    assert warm_host.shell(again, "cat note") == "mine"


@pytest.mark.thorough_on_qemu
def test_a_killed_daemon_loses_its_warm_pool_and_keeps_what_it_handed_out(warm_host):
    spec = warm_host.boot()
    wait_for_warm_pool(warm_host)

    warm_host.restart()

    assert warm_host.shell(spec, "echo alive") == "alive"
    assert not list(warm_host.directory.warm.iterdir())


@pytest.mark.thorough
def test_a_warm_machine_that_has_died_is_not_noticed_by_the_user(warm_host):
    (folder,) = warm_host.directory.warm.iterdir()
    os.kill(int((folder / "machine.pid").read_text()), signal.SIGKILL)

    assert warm_host.shell(warm_host.boot(), "echo alive") == "alive"


@pytest.mark.thorough
def test_another_disk_size_misses_the_pool(warm_host):
    spec = warm_host.boot(disk_gib=6)

    assert not report_of(warm_host.client, spec).from_warm_pool
    assert warm_host.shell(spec, FETCH) == "reached"
