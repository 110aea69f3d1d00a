"""A request that reported failure has no later effect, and one that will take effect says so."""

import pytest
from django.db import OperationalError

from billing.metering import meters
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.create.actions import create_sandbox
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from sandboxes.models import Run, Sandbox, Snapshot
from sandboxes.network.actions import set_network
from sandboxes.network.policies import parse_policy
from sandboxes.network_policy import policy_of
from sandboxes.options import CreateRequest
from sandboxes.snapshots.actions import save_snapshot
from sandboxes.tasks.api import TaskSchema
from sandboxes.tasks.models import Task
from tests.support.sandboxes import Crash, crash, create, fresh, pass_time
from tests.support.team import Api

pytestmark = pytest.mark.usefixtures("clock", "fake_host")

KEY = {"Idempotency-Key": "once"}


@pytest.fixture(params=["host is down", "answer is lost", "portal dies before", "portal dies after"])
def failing(request, fake_host):
    """Makes a request whose call to the host goes wrong in that way, and then mends the host."""

    def attempt(call, action):
        real = getattr(fake_host, call)
        if request.param == "host is down":
            fake_host.reachable = False
        elif request.param == "answer is lost":
            fake_host.loses_answers_to = {call}
        elif request.param == "portal dies before":
            setattr(fake_host, call, crash)
        else:
            setattr(fake_host, call, lambda *arguments, **options: crash(real(*arguments, **options)))

        with pytest.raises(Crash if "portal" in request.param else ApiError) as caught:
            action()
        assert caught.type is Crash or caught.value.code == "host_unreachable"
        vars(fake_host).pop(call, None)
        fake_host.reachable, fake_host.loses_answers_to = True, set()

    return attempt


def test_a_create_that_failed_never_runs_and_leaves_nothing(team, clock, fake_host, failing):
    drive, _ = get_or_create_drive(actor=team.admin, name="cache")
    before = balance_of(team.workspace)

    failing("start_run", lambda: create(team.admin, name="box", persistent=True, mounts={"/data": "cache"}))
    pass_time(clock, 30, step=2)

    sandbox = Sandbox.objects.get()
    assert (sandbox.state, sandbox.first_started_at, sandbox.cost) == ("deleted", None, 0)
    assert (balance_of(team.workspace), meters.stored_bytes(team.workspace.id)) == (before, 0)
    assert (fake_host.runs, fake_host.disks) == ({}, set())
    assert create(team.admin, name="box", mounts={"/data": drive.name}).state == "running"


def test_a_retry_with_its_key_is_the_same_create(team, clock, fake_host, failing):
    get_or_create_drive(actor=team.admin, name="cache")

    def options(name="box"):
        wanted = CreateRequest(name=name, mounts={"/data": "cache"})
        return create_sandbox(actor=team.admin, options=wanted, idempotency_key="once")

    failing("start_run", options)
    with pytest.raises(ApiError, match="different request"):
        options("other")
    made = options()
    pass_time(clock, 30, step=2)

    assert list(Sandbox.objects.exclude(state="deleted")) == [made] == [options()]
    assert (fresh(made).state, list(fake_host.runs), fake_host.disks) == ("running", [made.run_id], {made.id})


def test_a_refused_create_gives_back_its_name_and_credit_while_the_host_is_still_down(team, fake_host):
    fake_host.cores, fake_host.memory_mib = 1, 2048
    sweeps.sweep()
    before, fake_host.reachable = balance_of(team.workspace), False

    answers = [Api(team.admin).call("POST", "/sandboxes", {"name": "box"}).json() for _ in range(2)]

    assert [answer["code"] for answer in answers] == ["host_unreachable"] * 2
    assert "was not created" in answers[0]["message"]
    assert balance_of(team.workspace) == before


@pytest.mark.parametrize("on_connect", [False, True])
def test_a_start_that_failed_never_runs_and_keeps_the_files(team, clock, fake_host, failing, on_connect):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin, start_on_connect=on_connect))
    before = balance_of(team.workspace)

    def start():
        if on_connect:
            return run_command(actor=team.member, sandbox=fresh(sandbox), invocation=Invocation("make"))
        return start_sandbox(actor=team.admin, sandbox=fresh(sandbox))

    failing("start_run", start)
    pass_time(clock, 30, step=2)

    assert (fresh(sandbox).state, balance_of(team.workspace)) == ("stopped", before)
    assert (fake_host.runs, fake_host.commands, fake_host.disks) == ({}, {}, {sandbox.id})
    start()
    assert fresh(sandbox).state == "running"


def test_a_start_that_failed_can_be_repeated_at_once(team, clock, failing):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin))
    failing("start_run", lambda: start_sandbox(actor=team.admin, sandbox=fresh(sandbox)))

    start_sandbox(actor=team.admin, sandbox=fresh(sandbox))
    pass_time(clock, 30, step=2)

    assert fresh(sandbox).state == "running"


def test_a_start_that_joins_an_accepted_one_does_not_report_failure(team, clock, fake_host):
    sandbox = stop_sandbox(actor=team.admin, sandbox=create(team.admin))
    fake_host.reachable = False
    start_sandbox(actor=team.admin, sandbox=sandbox, wait=False)

    assert start_sandbox(actor=team.admin, sandbox=fresh(sandbox)).state == "starting"

    fake_host.reachable = True
    pass_time(clock, 30, step=2)
    assert fresh(sandbox).state == "running"


@pytest.mark.parametrize(
    ("method", "path", "states"),
    [("POST", "/stop", ["stopping", "stopped"]), ("DELETE", "", ["deleting", "deleted"])],
)
def test_a_stop_or_delete_that_has_not_reached_the_host_is_accepted_and_ends_the_charge(
    team, clock, fake_host, method, path, states
):
    sandbox = create(team.admin)
    clock.advance(20)
    fake_host.reachable = False

    answer = Api(team.admin).call(method, f"/sandboxes/{sandbox.name}{path}")
    pass_time(clock, 120)
    fake_host.reachable = True
    pass_time(clock, 60)

    assert answer.status_code == 202
    assert "The charge has ended" in answer.json()["reason"]
    assert [answer.json()["state"], fresh(sandbox).state, fresh(sandbox).billed_seconds] == [*states, 20]


def test_a_name_is_free_once_its_deletion_is_accepted(team, fake_host):
    api, old = Api(team.admin), create(team.admin, name="box")
    fake_host.reachable = False
    assert [api.call("DELETE", "/sandboxes/box").json()["id"] for _ in range(2)] == [str(old.id)] * 2
    fake_host.reachable = True

    new = create(team.admin, name="box")

    assert api.call("GET", "/sandboxes/box").json()["id"] == str(new.id)


@pytest.mark.parametrize("answer_is_lost", [False, True])
def test_a_network_change_that_failed_is_taken_back(team, clock, fake_host, answer_is_lost):
    sandbox = create(team.admin, network="none")
    fake_host.reachable, fake_host.loses_answers_to = answer_is_lost, {"set_network"}

    with pytest.raises(ApiError, match="not answering"):
        set_network(actor=team.admin, sandbox=sandbox, policy=parse_policy("open", []))
    fake_host.reachable, fake_host.loses_answers_to = True, set()
    pass_time(clock, 4, step=2)

    assert (policy_of(fresh(sandbox)).mode, fake_host.runs[sandbox.run_id].spec.network.mode) == ("none",) * 2


def test_a_network_change_during_a_boot_holds_from_the_start(team, fake_host):
    closed = parse_policy("none", [])
    fake_host.meanwhile = [
        lambda: set_network(actor=team.admin, sandbox=Sandbox.objects.get(), policy=closed)
    ]

    assert fake_host.runs[create(team.admin).run_id].spec.network == closed


def test_a_default_network_that_has_not_reached_a_host_is_only_accepted(team, fake_host):
    api, _ = Api(team.admin), create(team.admin)
    assert api.call("PUT", "/workspace/network", {"mode": "none"}).status_code == 200
    fake_host.reachable = False

    assert api.call("PUT", "/workspace/network", {"mode": "open"}).status_code == 202


def test_a_snapshot_that_failed_is_undone_within_seconds(team, clock, fake_host, failing):
    sandbox = create(team.admin)

    failing("save_snapshot", lambda: save_snapshot(actor=team.admin, sandbox=sandbox, name="ready"))
    pass_time(clock, 20, step=2)

    assert not Snapshot.objects.filter(deleted_at=None).exists()
    assert (fake_host.stored, meters.stored_bytes(team.workspace.id)) == (set(), 0)
    assert save_snapshot(actor=team.admin, sandbox=sandbox, name="ready").is_ready


def test_a_snapshot_that_the_database_cut_short_is_finished_by_a_retry_with_its_key(team, fake_host):
    def database_dies():
        raise OperationalError

    api, _ = Api(team.admin), create(team.admin, name="box")
    fake_host.meanwhile = [database_dies]

    def save(name="ready"):
        return api.call("POST", "/sandboxes/box/snapshots", {"name": name}, **KEY)

    first, second, third, other = save(), save(), save(), save("other")

    assert [each.status_code for each in (first, second, third, other)] == [503, 201, 201, 409]
    assert second.json() == third.json() == api.call("GET", "/snapshots/ready").json()
    assert len(fake_host.stored) == 1


def test_a_snapshot_that_was_given_up_meanwhile_is_not_reported_as_saved(team, clock, fake_host):
    sandbox = create(team.admin)
    fake_host.meanwhile = [lambda: clock.advance(601), sweeps.sweep]

    with pytest.raises(ApiError, match="was not saved"):
        save_snapshot(actor=team.admin, sandbox=sandbox, name="ready")

    assert (fake_host.stored, meters.stored_bytes(team.workspace.id)) == (set(), 0)


def test_a_task_whose_request_failed_does_not_exist_and_its_key_makes_one(team, monkeypatch):
    def database_dies(task):
        raise OperationalError

    api, options = Api(team.admin), {"repo": "https://git.test/acme/app", "command": "make"}
    monkeypatch.setattr("sandboxes.tasks.actions._check_branches", lambda *_: None)
    monkeypatch.setattr("sandboxes.tasks.actions.advance_task_soon", lambda _: None)
    with monkeypatch.context() as patch:
        patch.setattr(TaskSchema, "of", database_dies)
        assert api.call("POST", "/tasks", options, **KEY).status_code == 503
    assert (Run.objects.count(), balance_of(team.workspace).reserved) == (0, 0)

    answers = [api.call("POST", "/tasks", options, **KEY).json() for _ in range(2)]

    assert [answer["id"] for answer in answers] == [str(Task.objects.get().id)] * 2
