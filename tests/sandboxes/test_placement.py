"""Sizes are offered by free capacity, which is claimed atomically."""

import pytest

from billing.credit.wallets import balance_of
from common.refusals import Refusal
from hypervisor.api.messages import Stock
from sandboxes import sweeps
from sandboxes.actions.lifecycle import start_sandbox, stop_sandbox
from sandboxes.hosts.placement import offers
from sandboxes.models import Host
from tests.support.sandboxes import create, fresh
from tests.support.waiting import at_once


def resize(fake_host, cores, memory_gb):
    fake_host.cores, fake_host.memory_mib = cores, memory_gb * 1024
    sweeps.sweep()


def test_each_size_that_is_not_offered_says_why(fake_host):
    resize(fake_host, cores=4, memory_gb=12)

    assert [offer.obstacle for offer in offers()] == [
        None,
        None,
        "No host has 16 GB of memory free",
        "No host has 8 cores",
        "No host has 16 cores",
    ]


def test_the_default_gives_way_to_the_largest_size_that_fits(team, fake_host):
    resize(fake_host, cores=2, memory_gb=12)

    assert [create(team.admin).size.name for _ in range(2)] == ["2vcpu-8gb", "1vcpu-2gb"]


def test_of_six_creates_with_room_for_two_two_succeed(team, fake_host):
    resize(fake_host, cores=2, memory_gb=16)

    results = at_once(*[lambda: create(team.admin, size="2vcpu-8gb")] * 6)

    assert sorted(getattr(result, "code", "made") for result in results) == ["made"] * 2 + ["no_capacity"] * 4


def test_overcommit_is_the_operators_to_set(team, fake_host, settings):
    resize(fake_host, cores=1, memory_gb=2)
    settings.MEMORY_OVERCOMMIT = 10

    for _ in range(4):
        create(team.admin)

    assert offers()[0].obstacle == "No host has 1 vCPU free"


def test_a_stopped_sandbox_takes_no_room_and_may_find_none(team, fake_host):
    resize(fake_host, cores=1, memory_gb=2)
    first = stop_sandbox(actor=team.admin, sandbox=create(team.admin))
    create(team.admin)

    with pytest.raises(Refusal, match="Stop another sandbox"):
        start_sandbox(actor=team.admin, sandbox=first)
    assert fresh(first).state == "stopped"


def test_a_silent_host_offers_nothing(clock, fake_host, client):
    assert client.get("/healthz").status_code == 200

    clock.advance(31)

    assert {offer.obstacle for offer in offers()} == {"No host takes sandboxes now"}
    assert client.get("/healthz").status_code == 503


def test_warm_pools_give_way_as_a_host_fills_and_cost_nothing(team, fake_host, settings):
    settings.WARM_SANDBOXES = {"": 2, "1vcpu-2gb": 3}
    resize(fake_host, cores=2, memory_gb=20)
    assert fake_host.stock.machines == [(2, 8192, 2), (1, 2048, 3)]
    assert balance_of(team.workspace).reserved == 0

    for _ in range(2):
        create(team.admin, size="2vcpu-8gb")
    sweeps.sweep()
    assert fake_host.stock.machines == [(1, 2048, 2)]

    Host.objects.update(is_draining=True)
    sweeps.sweep()
    assert fake_host.stock == Stock()
