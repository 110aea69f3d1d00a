"""What every host promises the portal about runs. The fake host must pass these tests too."""

import pytest

from tests.support.fake_host import FakeHost
from tests.support.host_daemon import BACKENDS, report_of, run_spec, wait_for_end
from tests.support.waiting import at_once, eventually


@pytest.fixture(params=["fake", *BACKENDS])
def client(request, daemons):
    if request.param == "fake":
        yield FakeHost()
    else:
        yield daemons(request.param).client
        daemons(request.param).clear()


def test_a_run_lasts_from_its_start_to_its_stop(client):
    spec = run_spec()
    assert client.start_run(spec).state == "running"
    eventually(lambda: report_of(client, spec).seconds > 0.2)

    stopped = client.stop_run(spec.id)

    assert (stopped.state, stopped.cause) == ("ended", "stopped")
    assert stopped.seconds > 0.2
    assert client.stop_run(spec.id).seconds == stopped.seconds


def test_starting_a_run_twice_starts_it_once(client):
    spec = run_spec()

    reports = at_once(lambda: client.start_run(spec), lambda: client.start_run(spec))

    assert [report.state for report in reports] == ["running", "running"]
    assert len(client.report().runs) == 1


def test_a_start_that_arrives_after_its_stop_does_nothing(client):
    spec = run_spec()
    client.stop_run(spec.id)

    late = client.start_run(spec)

    assert (late.state, late.seconds) == ("ended", None)


def test_a_late_stop_misses_the_next_run(client):
    first = run_spec()
    client.start_run(first)
    client.stop_run(first.id)
    client.forget_run(first.id)
    second = run_spec(first.sandbox_id)
    client.start_run(second)

    client.stop_run(first.id)

    assert [(run.id, run.state) for run in client.report().runs] == [(second.id, "running")]


def test_a_sandbox_has_one_run_at_a_time(client):
    first = run_spec()
    client.start_run(first)

    second = client.start_run(run_spec(first.sandbox_id))

    assert (second.state, second.cause) == ("ended", "failed")
    assert report_of(client, first).state == "running"


def test_a_run_ends_with_its_lease_and_counts_no_more(client):
    spec = run_spec(lease_seconds=1)
    client.start_run(spec)

    report = wait_for_end(client, spec)

    assert (report.cause, report.seconds) == ("lease_ended", pytest.approx(1))
    client.renew_leases({spec.id: 100})
    assert report_of(client, spec).state == "ended"


def test_a_longer_lease_lets_a_run_go_on(client):
    spec = run_spec(lease_seconds=2)
    client.start_run(spec)

    client.renew_leases({run_spec().id: 100, spec.id: 100})

    eventually(lambda: report_of(client, spec).seconds > 2.2)
    assert report_of(client, spec).state == "running"


def test_a_shorter_lease_ends_a_run_sooner(client):
    spec = run_spec()
    shorter = client.start_run(spec).seconds + 2

    client.renew_leases({spec.id: shorter})

    report = wait_for_end(client, spec)
    assert report.cause == "lease_ended"
    assert report.seconds == pytest.approx(report.lease_seconds) == pytest.approx(shorter)


def test_a_lease_that_is_already_past_ends_a_run_now_and_its_seconds_stay_true(client):
    spec = run_spec()
    client.start_run(spec)
    before = eventually(lambda: (seconds := report_of(client, spec).seconds) > 0.3 and seconds)

    client.renew_leases({spec.id: 0.1})

    report = wait_for_end(client, spec)
    assert report.cause == "lease_ended"
    assert before <= report.seconds == pytest.approx(report.lease_seconds)


def test_a_live_run_is_not_forgotten(client):
    spec = run_spec()
    client.start_run(spec)

    client.forget_run(spec.id)

    assert report_of(client, spec).state == "running"


def test_a_deleted_sandbox_is_never_restarted_on_an_empty_disk(client):
    first = run_spec()
    client.start_run(first)
    client.delete_sandbox(first.sandbox_id)
    client.delete_sandbox(first.sandbox_id)

    again = client.start_run(run_spec(first.sandbox_id))

    assert report_of(client, first).state == "ended"
    assert "disk is missing" in again.detail
