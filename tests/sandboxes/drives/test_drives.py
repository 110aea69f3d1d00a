"""Drives in the control plane: leases, the queue, placement and deletion."""

import pytest

from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.drives.actions import delete_drive, get_or_create_drive
from sandboxes.drives.models import Drive
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import Host, Sandbox
from sandboxes.storage import erasure
from tests.support.races import overlapping
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once


@pytest.fixture
def cache(team, fake_host):
    return get_or_create_drive(actor=team.admin, name="cache")[0]


def writer(team, name=None, **options):
    return create(team.admin, name=name, size="1vcpu-2gb", **{"mounts": {"/data": "cache"}} | options)


def code_of(action):
    with pytest.raises(ApiError) as raised:
        action()
    return raised.value.code


def test_get_or_create_is_idempotent_and_refuses_another_size_or_region(team, fake_host):
    def ask(**options):
        return get_or_create_drive(actor=team.admin, name="Cache", **options)

    assert sum(is_new for _, is_new in at_once(*[lambda: ask(size_gib="1TiB")] * 4)) == 1
    assert ask()[0] == ask(size_gib=1024, region="LOCAL")[0]
    assert code_of(lambda: ask(size_gib=20)) == code_of(lambda: ask(region="eu")) == "conflict"
    assert code_of(lambda: ask(size_gib=1025)) == "invalid"


@pytest.mark.parametrize(
    "paths",
    [
        ["data"],
        ["/"],
        ["/workspace/"],
        ["/usr/local/x"],
        ["//etc"],
        ["/opt"],
        ["/a/../etc"],
        ["/a", "/a/b"],
        ["/a", "/a/"],
        list("abcde"),
    ],
)
def test_paths_that_are_refused(team, cache, paths):
    assert code_of(lambda: writer(team, mounts=dict.fromkeys(paths, "cache:snapshot"))) == "invalid"


def test_a_second_writer_is_told_the_holder_and_readers_are_free(team, cache):
    assert code_of(lambda: writer(team, mounts={"/data": "cache:snapshot"})) == "drive_not_initialized"
    first = writer(team, "first")

    with pytest.raises(ApiError, match="held by the sandbox first"):
        writer(team)
    for _ in range(2):
        writer(team, mounts={"/data": "cache:snapshot"})

    stop_sandbox(actor=team.admin, sandbox=first)
    writer(team)
    assert code_of(lambda: start_sandbox(actor=team.admin, sandbox=fresh(first))) == "drive_in_use"


def test_the_lease_lasts_until_the_host_says_that_the_run_has_ended(clock, team, fake_host, cache):
    first, fake_host.reachable = writer(team), False
    assert delete_sandbox(actor=team.admin, sandbox=first).state == "deleting"
    pass_time(clock, 3600, step=600)
    assert code_of(lambda: writer(team)) == "drive_in_use"

    fake_host.reachable = True
    pass_time(clock, 60, step=20)
    fake_host.end(writer(team).run_id, "crashed")
    sweeps.sweep()
    assert writer(team).state == "running"


def test_of_a_deletion_and_a_create_with_the_drive_one_is_refused(team, cache, monkeypatch):
    deletion, sandbox = overlapping(
        lambda: delete_drive(actor=team.admin, drive=cache),
        lambda: writer(team),
        first_pauses_at=(monkeypatch, erasure, "mark_deleted"),
    )

    assert deletion.deleted_at
    assert (sandbox.code, Sandbox.objects.count()) == ("not_found", 0)


def test_a_drive_stays_while_a_sandbox_that_is_to_read_it_waits_for_another(team, cache):
    data, _ = get_or_create_drive(actor=team.admin, name="data")
    stop_sandbox(actor=team.admin, sandbox=writer(team, mounts={"/data": "data"}))
    writer(team)
    writer(team, "next", mounts={"/cache": "cache", "/data": "data:snapshot"}, wait_for_drives=600)

    with pytest.raises(ApiError, match="attached to next"):
        delete_drive(actor=team.admin, drive=data)


def test_an_expiry_that_was_given_as_a_time_is_not_moved_by_a_wait(clock, team, cache):
    holder = writer(team)
    timed = writer(team, ttl="2027-03-10T13:00Z", wait_for_drives="2h")
    clock.advance(60)
    counted, missed = (writer(team, ttl=ttl, wait_for_drives="2h") for ttl in ("1h", "2027-03-10T12:05Z"))
    pass_time(clock, 540, step=60)
    for each in (holder, timed):
        stop_sandbox(actor=team.admin, sandbox=fresh(each))
        sweeps.sweep()

    assert fresh(timed).first_started_at
    ends = [f"{fresh(each).expires_at:%H:%M:%S.%f}" for each in (timed, counted)]
    assert ends == ["13:00:00.000000", "13:10:00.000000"]
    assert fresh(missed).state == "expired"


def test_the_queue_is_fair_and_holds_no_credit(clock, team, cache):
    line = []
    for name in "abc":
        line.append(writer(team, name, wait_for_drives="10m"))
        clock.advance(1)
    assert [(each.state, each.run is None) for each in line[1:]] == [("starting", True)] * 2
    assert Api(team.admin).call("GET", "/drives/cache").json()["waiting"] == ["b", "c"]

    stop_sandbox(actor=team.admin, sandbox=line[0])
    assert code_of(lambda: writer(team, "latecomer")) == "drive_in_use"
    start_sandbox(actor=team.admin, sandbox=fresh(line[0]), wait_for_drives=600)

    for holder in (line[1], line[2], line[0]):
        sweeps.sweep()
        assert list(Sandbox.objects.filter(state="running")) == [holder]
        stop_sandbox(actor=team.admin, sandbox=holder)


def test_two_that_want_the_same_two_drives_do_not_block_each_other(clock, team, cache):
    get_or_create_drive(actor=team.admin, name="other")
    holder = writer(team)
    both = writer(team, mounts={"/a": "other", "/b": "cache"}, wait_for_drives=600)
    clock.advance(1)
    later = writer(team, mounts={"/a": "other"}, wait_for_drives=600)

    delete_sandbox(actor=team.admin, sandbox=holder)
    sweeps.sweep()

    assert [fresh(each).state for each in (both, later)] == ["running", "starting"]


def test_a_wait_ends_at_its_timeout_or_when_the_turn_cannot_be_paid_for(clock, team, cache):
    holder = writer(team)
    impatient, patient = writer(team, wait_for_drives=30), writer(team, wait_for_drives=3600)
    pass_time(clock, 40, step=20)
    assert (fresh(impatient).state, fresh(impatient).error_code) == ("deleted", "drive_in_use")

    stop_sandbox(actor=team.admin, sandbox=holder)
    Api(team.owner).call("PUT", "/billing/budget", {"amount": "0"})
    sweeps.sweep()
    assert (fresh(patient).state, fresh(patient).error_code) == ("deleted", "spend_cap_reached")


def test_a_sandbox_goes_where_its_drive_is(team, fake_host, cache):
    local = writer(team, mounts={"/data": "cache"}).host
    roomy = {name: getattr(local, name) for name in ("cores", "accepting", "seen_at", "isolation")}
    Host.objects.create(name="roomier", memory_mib=10**6, **roomy)
    Host.objects.create(name="abroad", region="eu", memory_mib=10**5, **roomy)
    get_or_create_drive(actor=team.admin, name="far", region="eu")

    assert writer(team, mounts={"/data": "cache:snapshot"}).host == local
    assert writer(team, mounts={}).host.name == "roomier"
    assert (
        code_of(lambda: writer(team, mounts={"/a": "cache:snapshot", "/b": "far"})) == "drive_region_mismatch"
    )
    assert code_of(lambda: writer(team, mounts={"/b": "far"}, region="local")) == "drive_region_mismatch"
    assert writer(team, mounts={"/b": "far"}).host.name == "abroad"


def test_deleting_is_refused_while_attached_and_reaches_a_host_that_was_away(clock, team, fake_host, cache):
    user = writer(team)
    assert code_of(lambda: delete_drive(actor=team.admin, drive=cache)) == "drive_in_use"
    stop_sandbox(actor=team.admin, sandbox=user)

    fake_host.reachable = False
    delete_drive(actor=team.admin, drive=cache)
    fake_host.reachable = True
    pass_time(clock, 60)
    sweeps.erase_storage()

    assert not fake_host.stored
    assert get_or_create_drive(actor=team.admin, name="cache")[0] != cache
    assert fake_host.runs[start_sandbox(actor=team.admin, sandbox=fresh(user)).run_id].spec.mounts == []
    assert not Drive.objects.exclude(erase_at=None).exists()


def test_an_agent_reads_the_teams_drive_and_cannot_write_to_it(team, cache):
    stop_sandbox(actor=team.admin, sandbox=writer(team))
    agent = Api(team.admin, scope="agent")

    statuses = [
        agent.call("POST", "/sandboxes", {"mounts": {"/d": each}}).status_code
        for each in ("cache", "cache:snapshot")
    ]

    assert statuses == [403, 201]


def test_the_form_refuses_two_drives_at_one_path(team, fake_host):
    form = {"size": "1vcpu-2gb", "mounts": ["first", "/data", "", "second", "/data", ""]}

    assert "Two drives are at" in browser_of(team.admin).post("/w/acme/new-sandbox/", form).text
    assert not fake_host.runs
