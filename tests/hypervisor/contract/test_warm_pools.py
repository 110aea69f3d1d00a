"""A warm machine is handed out once, becomes wholly its sandbox's, and leaves nothing behind."""

import os
import signal
import time

import pytest

from hypervisor.protocol.messages import NetworkPolicy, Stock
from tests.support.host_daemon import SMALL, report_of
from tests.support.waiting import eventually
from tests.support.world import PUBLIC

STOCK = Stock(disk_gib=5, parts=1, machines=[(SMALL["vcpus"], SMALL["memory_mib"], 1)])
FETCH = f"echo ping | nc -W1 -w2 {PUBLIC} 80 2>&- | grep -q ping && echo reached || echo refused"


@pytest.fixture
def stocked(host):
    host.client.keep_stock(STOCK)
    wait_for_stock(host)
    yield host
    host.client.keep_stock(Stock())


def wait_for_stock(host):
    eventually(lambda: host.client.report().stock_ready == STOCK, seconds=120)


def test_each_warm_machine_is_used_once_and_counts_from_then(stocked):
    assert stocked.client.report().runs == []
    began = time.monotonic()
    first = stocked.boot(host_name="first", network=NetworkPolicy(mode="none"))

    assert report_of(stocked.client, first).from_warm_pool
    assert report_of(stocked.client, first).seconds <= time.monotonic() - began
    assert stocked.shell(first, f"hostname; cat /etc/machine-id; echo mine > note; {FETCH}").split() == [
        "first",
        first.sandbox_id.hex,
        "refused",
    ]
    before, guest_time, after = time.time(), float(stocked.shell(first, "date +%s.%N")), time.time()
    assert before - 1 < guest_time < after + 1
    stocked.client.stop_run(first.id)

    wait_for_stock(stocked)
    second, again = stocked.boot(), stocked.boot(first.sandbox_id)
    assert [report_of(stocked.client, spec).from_warm_pool for spec in (second, again)] == [True, False]
    assert stocked.shell(second, f"ls; {FETCH}") == "reached"
    assert stocked.shell(again, "cat note") == "mine"


@pytest.mark.thorough_on_qemu
def test_a_killed_daemon_loses_its_stock_and_keeps_what_it_handed_out(stocked):
    spec = stocked.boot()
    wait_for_stock(stocked)

    stocked.restart()

    assert stocked.shell(spec, "echo alive") == "alive"
    assert not list(stocked.directory.warm.iterdir())


@pytest.mark.thorough
def test_a_warm_machine_that_has_died_is_not_noticed_by_the_user(stocked):
    (folder,) = stocked.directory.warm.iterdir()
    os.kill(int((folder / "machine.pid").read_text()), signal.SIGKILL)

    assert stocked.shell(stocked.boot(), "echo alive") == "alive"


@pytest.mark.thorough
def test_another_disk_size_misses_the_pool(stocked):
    spec = stocked.boot(disk_gib=6)

    assert not report_of(stocked.client, spec).from_warm_pool
    assert stocked.shell(spec, FETCH) == "reached"
