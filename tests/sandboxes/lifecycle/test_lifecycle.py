"""Creating, starting, stopping, deleting and expiring, with what each costs."""

import itertools
from datetime import timedelta

import pytest
from django.utils import timezone

from billing.metering.hold_ledger import HoldLedger
from billing.money import to_nanos
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.create.actions import create_sandbox
from sandboxes.git.clones import advance_clone
from sandboxes.lifecycle import heartbeats
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import Host, Run, Sandbox
from sandboxes.options import CreateRequest
from sandboxes.persistence.actions import make_persistent
from tests.support.sandboxes import Crash, crash, create, credit_of, fresh, pass_time
from tests.support.waiting import at_once, eventually
from workspaces.models import AuditEvent

pytestmark = pytest.mark.usefixtures("clock", "fake_host")

SECOND = to_nanos("0.00006")


def test_only_the_seconds_that_it_runs_are_charged(team, clock):
    before = credit_of(team.admin)
    sandbox = create(team.admin)
    assert balance_of(team.workspace).reserved == 900 * SECOND

    clock.advance(42.9)
    stop_sandbox(actor=team.admin, sandbox=sandbox)
    pass_time(clock, 600)
    start_sandbox(actor=team.admin, sandbox=fresh(sandbox))
    clock.advance(8)
    sandbox = delete_sandbox(actor=team.admin, sandbox=fresh(sandbox))

    assert (sandbox.state, sandbox.billed_seconds, sandbox.cost) == ("deleted", 50, 50 * SECOND)
    assert (before - credit_of(team.admin), balance_of(team.workspace).reserved) == (50 * SECOND, 0)


def test_each_action_is_audited_once(team):
    sandbox = create(team.admin)
    for action in (stop_sandbox, stop_sandbox, start_sandbox, start_sandbox, delete_sandbox, delete_sandbox):
        action(actor=team.owner, sandbox=fresh(sandbox))

    events = AuditEvent.objects.filter(subject_id=sandbox.id).order_by("pk")
    assert [(event.action, event.actor[:5]) for event in events] == [
        ("sandbox.create", "admin"),
        ("sandbox.stop", "owner"),
        ("sandbox.start", "owner"),
        ("sandbox.delete", "owner"),
    ]


def test_holds_are_renewed_and_usage_shows_while_it_runs(team, clock):
    before = credit_of(team.admin)
    sandbox = create(team.admin, size="4vcpu-16gb")

    pass_time(clock, 3600)

    assert fresh(sandbox).state == "running"
    assert before - credit_of(team.admin) == 3600 * 2 * SECOND


def test_without_renewal_the_host_stops_it_and_only_the_lease_is_charged(team, clock):
    sandbox = create(team.admin)

    pass_time(clock, 5000, step=5000)

    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds) == ("stopped", 900)
    assert "lease could not be renewed" in fresh(sandbox).reason


def test_the_last_credit_is_used_up_and_then_starts_are_refused(team, clock, settings):
    credit = credit_of(team.admin)
    sandbox = create(team.admin, size="8vcpu-32gb")
    second = create(team.admin, size="8vcpu-32gb")

    pass_time(clock, 5 * 3600, step=290)

    assert {fresh(each).reason for each in (sandbox, second)} == {
        "It used up the workspace's credit. Its files are kept."
    }
    assert 0 <= credit - fresh(sandbox).cost - fresh(second).cost < 2 * 4 * SECOND
    for refused in (
        lambda: create(team.admin),
        lambda: start_sandbox(actor=team.admin, sandbox=fresh(sandbox)),
    ):
        with pytest.raises(ApiError, match=r"reserves \$0\.\d+, and acme has \$0\.00") as caught:
            refused()
        assert caught.value.code == "insufficient_credit"
    assert Sandbox.objects.count() == 2


def test_a_create_whose_machine_ends_before_the_answer_has_not_run_and_is_free(team, clock, fake_host):
    before, start_run = balance_of(team.workspace), fake_host.start_run

    def boot_and_crash(spec):
        start_run(spec)
        clock.advance(5)
        fake_host.end(spec.id, "crashed")
        return start_run(spec)

    fake_host.start_run = boot_and_crash
    with pytest.raises(ApiError, match=r"crashed.*Nothing was charged"):
        create(team.admin)

    assert (Sandbox.objects.get().first_started_at, balance_of(team.workspace)) == (None, before)


def test_a_failed_start_is_free_and_can_be_tried_again(team, fake_host):
    before = balance_of(team.workspace)
    fake_host.boot_failure = "The guest did not answer within 120 seconds."

    with pytest.raises(ApiError, match=r"did not answer.*Nothing was charged"):
        create(team.admin)

    assert (Sandbox.objects.get().state, balance_of(team.workspace)) == ("failed", before)
    fake_host.boot_failure = None
    assert start_sandbox(actor=team.admin, sandbox=Sandbox.objects.get()).state == "running"


@pytest.mark.parametrize(
    ("cause", "state"), [("powered_off", "stopped"), ("crashed", "failed"), ("out_of_processes", "failed")]
)
def test_a_guest_that_ends_by_itself_is_charged_until_then(team, clock, fake_host, cause, state):
    sandbox = create(team.admin)
    clock.advance(30)
    fake_host.end(sandbox.run_id, cause)

    pass_time(clock, 100)

    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds) == (state, 30)
    assert not fake_host.runs


def test_the_lifetime_runs_from_the_first_start_through_stops(team, clock, fake_host):
    sandbox = create(team.admin, ttl="30m")
    stop_sandbox(actor=team.admin, sandbox=sandbox)
    pass_time(clock, 1500)
    assert start_sandbox(actor=team.admin, sandbox=fresh(sandbox)).expires_at == sandbox.expires_at

    pass_time(clock, 420, step=70)

    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds) == ("expired", 300)
    assert not fake_host.disks
    assert create(team.admin, name=sandbox.name).state == "running"


def test_a_report_that_crosses_an_expiry_does_not_delay_it(team, clock):
    sandbox = create(team.admin, ttl=60)
    clock.advance(61)
    sweeps.expire_sandboxes()

    sweeps.sweep()

    assert fresh(sandbox).state == "expired"


def test_an_accepted_start_is_given_up_when_its_host_stays_away(team, clock, fake_host):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin))
    fake_host.reachable = False
    start_sandbox(actor=team.admin, sandbox=sandbox, wait=False)
    pass_time(clock, 600)

    fake_host.reachable = True
    pass_time(clock, 60)

    assert (fresh(sandbox).state, balance_of(team.workspace).reserved) == ("failed", 0)


def test_a_slow_boot_outlasts_the_sweep_and_is_not_charged(team, clock, fake_host, monkeypatch):
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0.01)

    def boot_for_a_minute():
        for _ in range(6):
            clock.advance(10)
            eventually(lambda: Run.objects.get().abandon_at == timezone.now() + heartbeats.TIMEOUT)
            sweeps.sweep()
            assert [Sandbox.objects.get().state, fake_host.report().runs[0].state] == ["starting"] * 2

    fake_host.meanwhile = [boot_for_a_minute]
    sandbox = create(team.admin, ttl=30)
    clock.advance(5)

    assert (sandbox.state, stop_sandbox(actor=team.admin, sandbox=sandbox).billed_seconds) == ("running", 5)


def test_a_host_that_reports_during_a_slow_boot_is_not_shown_as_unreachable(team, clock, fake_host):
    def boot_for_a_minute():
        clock.advance(60)
        Host.objects.update(seen_at=timezone.now())

    fake_host.meanwhile = [boot_for_a_minute]

    assert not create(team.admin).is_unreachable


def test_a_change_that_is_made_during_the_boot_is_kept(team, fake_host):
    fake_host.meanwhile = [lambda: make_persistent(actor=team.owner, sandbox=Sandbox.objects.get(), ttl="2d")]

    sandbox = create(team.admin)

    for each in (sandbox, fresh(sandbox)):
        assert (each.state, each.is_persistent, each.run.hold.increment_seconds) == ("running", True, 3600)
        assert each.expires_at == timezone.now() + timedelta(days=2)


@pytest.mark.parametrize(("action", "state"), [(stop_sandbox, "stopped"), (delete_sandbox, "deleted")])
def test_a_sandbox_that_is_ended_while_it_boots_is_free(team, fake_host, action, state):
    before = balance_of(team.workspace)
    fake_host.meanwhile = [lambda: action(actor=team.owner, sandbox=Sandbox.objects.get())]

    with pytest.raises(ApiError, match=f"is {state}"):
        create(team.admin, persistent=True)

    assert balance_of(team.workspace) == before
    assert [run.state for run in fake_host.report().runs] == ["ended"]


@pytest.mark.parametrize(
    "pair", list(itertools.combinations_with_replacement(["start", "stop", "delete", "expire"], 2))
)
def test_any_two_changes_at_once_have_one_outcome_charged_once(team, clock, fake_host, pair):
    before, sandbox = credit_of(team.admin), create(team.admin, ttl=100 if "expire" in pair else None)
    clock.advance(100)
    actions = {
        "start": start_sandbox,
        "stop": stop_sandbox,
        "delete": delete_sandbox,
        "expire": lambda **_: sweeps.sweep(),
    }

    at_once(*(lambda name=name: actions[name](actor=team.admin, sandbox=fresh(sandbox)) for name in pair))
    pass_time(clock, 0.002, step=0.001)

    sandbox = fresh(sandbox)
    gone = "delete" in pair or "expire" in pair
    assert sandbox.state in (("deleted", "expired") if gone else ("running", "stopped"))
    assert len(fake_host.runs) == Run.objects.filter(ended_at=None).count() == (sandbox.state == "running")
    assert bool(fake_host.disks) != gone
    delete_sandbox(actor=team.admin, sandbox=sandbox)
    assert before - credit_of(team.admin) == 100 * SECOND


def test_one_idempotency_key_makes_one_sandbox(team):
    def options(**options):
        return create_sandbox(actor=team.admin, options=CreateRequest(**options), idempotency_key="once")

    assert len({sandbox.id for sandbox in at_once(options, options, options)}) == Sandbox.objects.count() == 1
    with pytest.raises(ApiError, match="different request"):
        options(ttl=60)


@pytest.fixture
def repository(monkeypatch):
    """An address for which no git server is asked."""
    monkeypatch.setattr("sandboxes.create.actions.resolve_base_branch", lambda sandbox: None)
    monkeypatch.setattr("sandboxes.git.clones.failure_message", lambda command: "Access was denied.")
    return "https://git.test/acme/app"


def test_a_failed_clone_that_the_sweep_saw_first_is_reported_only_once_it_has_stopped(
    team, fake_host, repository, monkeypatch
):
    def let_the_sweep_go_first(sandbox, **options):
        sweeps.finish_setup(str(sandbox.id))
        (clone,) = fake_host.commands.values()
        clone.state, clone.exit_code = "exited", 128
        fake_host.stop_run = crash
        with pytest.raises(Crash):
            sweeps.finish_setup(str(sandbox.id))
        del fake_host.stop_run
        assert fresh(sandbox).state == "stopping"
        return advance_clone(fresh(sandbox), **options)

    monkeypatch.setattr("sandboxes.create.actions.advance_clone", let_the_sweep_go_first)

    with pytest.raises(ApiError, match=r"has no clone.*Access was denied"):
        create(team.admin, repo=repository)

    assert [Sandbox.objects.get().state, fake_host.report().runs[0].state] == ["stopped", "ended"]


def test_a_create_whose_host_goes_away_during_the_clone_has_succeeded(team, fake_host, repository):
    fake_host.loses_answers_to = {"start_command"}

    sandbox = create(team.admin, repo=repository)

    assert (sandbox.state, sandbox.is_cloning) == ("running", True)


def test_of_two_with_one_name_one_is_refused(team):
    results = at_once(*[lambda: create(team.admin, name="same")] * 2)

    assert sorted(getattr(result, "code", "made") for result in results) == ["conflict", "made"]


def test_a_hold_that_cannot_be_renewed_gets_no_lease_and_holds_up_no_other(
    clock, team, fake_host, monkeypatch
):
    sound, broken = create(team.admin, name="sound"), create(team.admin, name="broken")
    reserve = HoldLedger.reserve

    def fail_for_one(ledger, hold, amount):
        assert hold.subject_name != "broken"
        reserve(ledger, hold, amount)

    monkeypatch.setattr(HoldLedger, "reserve", fail_for_one)
    pass_time(clock, 300, step=300)

    assert [fake_host.runs[box.run_id].lease_seconds for box in (sound, broken)] == [1200, 900]


def test_a_row_that_fails_does_not_hold_up_the_sweep(team, clock, fake_host, monkeypatch):
    broken, sound = (create(team.admin, ttl="1m", size="1vcpu-2gb") for _ in range(2))
    for sandbox in (broken, sound):
        stop_sandbox(actor=team.admin, sandbox=sandbox)
    expire = sweeps.expire_if_due
    monkeypatch.setattr(sweeps, "expire_if_due", lambda row: 1 / 0 if row == broken else expire(row))

    pass_time(clock, 61)

    assert (fresh(broken).state, fresh(sound).state) == ("stopped", "expired")
