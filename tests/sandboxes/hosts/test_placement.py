"""Sizes are offered by free capacity, which is claimed atomically."""

import pytest
from django.db import transaction

from billing.wallets import balance_of
from common.errors import ApiError
from hypervisor.protocol.messages import WarmPoolCounts
from sandboxes import sweeps
from sandboxes.hosts.placement import claim_host, list_size_availability, open_capacities
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from sandboxes.models import Host, Size
from tests.support.sandboxes import create, fresh
from tests.support.waiting import at_once


def resize(fake_host, cores, memory_gb):
    fake_host.cores, fake_host.memory_mib = cores, memory_gb * 1024
    sweeps.sweep()


def test_each_size_that_is_not_offered_says_why(fake_host):
    resize(fake_host, cores=4, memory_gb=12)

    assert [size.blocking_reason for size in list_size_availability()] == [
        None,
        None,
        "No host has 16 GB of memory",
        "No host has 8 cores",
        "No host has 16 cores",
    ]


def test_the_default_gives_way_to_the_largest_size_that_fits(team, fake_host):
    resize(fake_host, cores=2, memory_gb=12)

    assert [create(team.admin).size.name for _ in range(2)] == ["2vcpu-8gb", "1vcpu-2gb"]


def test_two_of_six_creates_succeed_with_capacity_for_two(team, fake_host):
    resize(fake_host, cores=2, memory_gb=16)

    results = at_once(*[lambda: create(team.admin, size="2vcpu-8gb")] * 6)

    assert sorted(getattr(result, "code", "made") for result in results) == ["made"] * 2 + ["no_capacity"] * 4


def test_overcommit_is_the_operators_to_set(team, fake_host, settings):
    resize(fake_host, cores=1, memory_gb=2)
    settings.MEMORY_OVERCOMMIT = 10

    for _ in range(4):
        create(team.admin)

    assert list_size_availability()[0].blocking_reason == "No host has 1 vCPU free"


def test_a_stopped_sandbox_uses_no_capacity_and_may_find_none_free(team, fake_host):
    resize(fake_host, cores=1, memory_gb=2)
    first = stop_sandbox(actor=team.admin, sandbox=create(team.admin))
    create(team.admin)

    with pytest.raises(ApiError, match="Stop another sandbox"):
        start_sandbox(actor=team.admin, sandbox=first)
    assert fresh(first).state == "stopped"


@pytest.mark.parametrize(
    ("host", "options", "cause"),
    [
        ({"cores": 2}, {"size": "4vcpu-16gb"}, "No host has 4 cores. Choose a smaller size"),
        ({"memory_mib": 4096}, {"size": "2vcpu-8gb"}, "No host has 8 GB of memory. Choose a smaller size"),
        ({"disk_is_low": True}, {}, "No host has disk space to spare. Ask the operator"),
        ({"is_draining": True}, {}, "The host fake is draining"),
        ({"accepting": False}, {}, "The host fake is shutting down"),
        (
            {},
            {"isolation": "gvisor"},
            "No host has the isolation gvisor. The suitable hosts have microvm",
        ),
    ],
)
def test_a_create_that_finds_no_host_is_told_the_real_cause(team, fake_host, host, options, cause):
    Host.objects.update(**host)

    with pytest.raises(ApiError, match=cause) as caught:
        create(team.admin, **options)

    assert caught.value.code == "no_capacity"
    assert "Stop another" not in caught.value.message


def add_host(name, **facts):
    host = Host.objects.get(name="fake")
    vars(host).update(id=None, name=name, **facts)
    host.save()
    return host


def test_a_drain_is_named_when_the_other_hosts_are_too_small(team, fake_host):
    add_host("small", cores=2)
    Host.objects.filter(name="fake").update(is_draining=True)

    with pytest.raises(ApiError, match="The host fake is draining"):
        create(team.admin, size="4vcpu-16gb")


def test_a_host_that_has_missed_a_report_is_the_last_choice(team, fake_host):
    add_host("large", memory_mib=2**20, trouble="It is not answering.")

    assert create(team.admin).host.name == "fake"


def test_placement_keeps_no_lock_on_a_host_that_it_passed_over(fake_host):
    """Two creates that kept such locks, and tried the hosts in different orders, would wait for each other."""
    add_host("large", memory_mib=2**20)
    capacities = open_capacities()
    Host.objects.filter(name="large").update(is_draining=True)

    @transaction.atomic
    def unlocked_hosts():
        return [host.name for host in Host.objects.select_for_update(skip_locked=True)]

    with transaction.atomic():
        assert claim_host(Size.objects.first(), capacities).name == "fake"
        assert at_once(unlocked_hosts) == [["large"]]


def test_no_size_is_available_on_a_silent_host(clock, fake_host, client):
    assert client.get("/healthz").status_code == 200

    clock.advance(31)

    assert {size.blocking_reason for size in list_size_availability()} == {"No host takes sandboxes now"}
    assert client.get("/healthz").status_code == 503


def test_warm_pools_give_way_as_a_host_fills_and_cost_nothing(team, fake_host, settings):
    settings.WARM_SANDBOXES = {"": 2, "1vcpu-2gb": 3}
    resize(fake_host, cores=2, memory_gb=20)
    assert fake_host.warm_pool_target.machines == [(2, 8192, 2), (1, 2048, 3)]
    assert balance_of(team.workspace).reserved == 0

    for _ in range(2):
        create(team.admin, size="2vcpu-8gb")
    sweeps.sweep()
    assert fake_host.warm_pool_target.machines == [(1, 2048, 2)]

    Host.objects.update(is_draining=True)
    sweeps.sweep()
    assert fake_host.warm_pool_target == WarmPoolCounts()
