"""Forks, and snapshots with memory, in the control plane."""

import pytest

from billing.metering import meters
from billing.wallets import balance_of
from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.access import visible_sandboxes
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.forks.actions import ForkRequest, fork_sandbox
from sandboxes.lifecycle.actions import pause_sandbox, stop_sandbox
from sandboxes.limits import set_limits
from sandboxes.models import Checkout, Run, Sandbox
from sandboxes.snapshots.actions import save_snapshot
from tests.support.money import post
from tests.support.sandboxes import Crash, crash, create, fresh, pass_time
from tests.support.team import OPERATOR, Api, browser_of

pytestmark = pytest.mark.usefixtures("clock", "fake_host")


def fork(actor, parent, count=1, **options):
    return fork_sandbox(actor=actor, sandbox=fresh(parent), wanted=ForkRequest(count, **options))


def error_of(action):
    with pytest.raises(ApiError) as raised:
        action()
    return raised.value


def test_each_fork_has_its_own_name_bill_and_expiry_and_its_parents_settings(team, clock):
    settings = {"env": {"KEY": "secret"}, "labels": {"team": "web"}, "network": "none", "on_start": "serve"}
    parent = create(
        team.developer, name="base", size="1vcpu-2gb", ttl="2h", only=["member@example.com"], **settings
    )
    run_command(actor=team.developer, sandbox=parent, invocation=Invocation("sleep 9"))
    pass_time(clock, 600)

    response = Api(team.admin).call("POST", "/sandboxes/base/fork", {"count": 3, "name": "try"})
    pass_time(clock, 60)

    shown = response.json()["sandboxes"]
    assert (response.status_code, [each["name"] for each in shown]) == (201, ["try-1", "try-2", "try-3"])
    assert {(each["state"], each["forked_from"], each["size"]) for each in shown} == {
        ("running", str(parent.id), "1vcpu-2gb")
    }
    for each in parent.forks.all():
        assert (each.billed_seconds, (each.expires_at - parent.expires_at).total_seconds()) == (60, 600)
        assert (each.variables, each.labels, each.network["mode"]) == (
            {"KEY": "secret"},
            {"team": "web"},
            "none",
        )
        assert sorted(each.commands.values_list("line", "state")) == [
            ("serve", "running"),
            ("sleep 9", "running"),
        ]
    assert fresh(parent).billed_seconds == 660
    stranger = team.add("stranger@example.com", "member")
    assert [visible_sandboxes(actor).count() for actor in (team.developer, team.member, stranger)] == [
        4,
        4,
        0,
    ]
    assert b"Fork of" in browser_of(team.member).get(f"/w/acme/sandboxes/{shown[0]['id']}/").content


def test_a_hundred_forks_of_a_paused_sandbox_leave_it_paused(team, fake_host):
    fake_host.cores, fake_host.memory_mib = 32, 200 * 1024
    sweeps.sweep()
    parent = pause_sandbox(actor=team.admin, sandbox=create(team.admin, name="p" * 63, size="1vcpu-2gb"))
    post(team.workspace, "grant", "100")

    assert [error_of(lambda n=n: fork(team.admin, parent, n)).code for n in (0, 101)] == ["invalid"] * 2
    forks = fork(team.admin, parent, 100)

    assert (len({each.name for each in forks}), {each.state for each in forks}) == (100, {"running"})
    assert fresh(parent).state == "paused"


@pytest.mark.parametrize(
    "trouble",
    ["no room", "limit", "cannot save", "one fails", "host is down", "answer is lost", "portal dies"],
)
def test_forks_are_made_all_or_none(team, clock, fake_host, trouble):
    parent, real_start, real_fork = create(team.admin), fake_host.start_run, fake_host.fork
    reserved = balance_of(team.workspace).reserved

    def fail_the_second(spec):
        fake_host.boot_failure = "It broke." if len(fake_host.runs) == 2 else None
        return real_start(spec)

    match trouble:
        case "no room":
            fake_host.memory_mib = 3 * 8192
            sweeps.sweep()
        case "limit":
            set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=3)
        case "cannot save":
            fake_host.obstacle = "vim (process 7) still uses the deleted file /tmp/x."
        case "one fails":
            fake_host.start_run = fail_the_second
        case "host is down":
            fake_host.reachable = False
        case "answer is lost":
            fake_host.loses_answers_to = {"fork"}
        case "portal dies":
            fake_host.fork = lambda *arguments: crash(real_fork(*arguments))

    with pytest.raises(Crash if trouble == "portal dies" else ApiError) as raised:
        fork(team.admin, parent, 3)
    fake_host.reachable = True
    pass_time(clock, 40, step=5)

    wanted = {
        "no room": "Only 2 of the 3",
        "limit": "Only 2 of the 3",
        "cannot save": "vim",
        "one fails": "It broke.",
    }
    assert wanted.get(trouble, "") in str(raised.value)
    assert list(Sandbox.objects.exclude(state="deleted")) == [parent]
    # Forks that were abandoned have run until the request's deadline.
    seconds = Run.objects.exclude(sandbox=parent).values_list("hold__billed_seconds", flat=True)
    assert set(seconds) <= {0} if trouble != "portal dies" else list(seconds) == [15] * 3
    assert (balance_of(team.workspace).reserved, fake_host.disks) == (reserved, {parent.id})


def test_a_repeated_request_gets_the_same_forks_and_a_failed_one_tries_again(team, fake_host):
    api, parent = Api(team.admin), create(team.admin)

    def ask(count=2):
        return api.call(
            "POST", f"/sandboxes/{parent.id}/fork", {"count": count}, **{"Idempotency-Key": "once"}
        )

    fake_host.loses_answers_to = {"fork"}
    assert ask().status_code == 503
    fake_host.loses_answers_to = set()
    first, second = ask(), ask()

    assert first.json() == second.json()
    assert (parent.forks.filter(state="running").count(), ask(3).status_code) == (2, 409)


def test_a_fork_gives_nobody_access_or_a_branch_that_its_parent_would_not(team):
    parent = create(team.developer, size="1vcpu-2gb")
    repository = {
        "repo_url": "https://example.com/a/b",
        "base_branch": "sandglass/first",
        "needs_clone": False,
    }
    Checkout.objects.create(sandbox=parent, branch="sandglass/parent", may_push=True, **repository)

    own = [fork(team.developer, parent, name=name)[0] for name in ("first", "second")]
    team.workspace.memberships.filter(user=team.developer.user).update(role="member")
    (admins,) = fork(team.admin, parent)

    assert [each.checkout.may_push for each in own] == [False, True]
    assert (admins.sharing.is_restricted, list(admins.sharing.members.all())) == (True, [])


def test_what_cannot_be_forked_says_why(team, fake_host):
    get_or_create_drive(actor=team.admin, name="cache")
    writer = create(team.admin, mounts={"/data": "cache"})
    reader = create(team.admin, mounts={"/data": "cache:snapshot"})
    stopped = stop_sandbox(actor=team.admin, sandbox=create(team.admin))

    assert "only one writer" in error_of(lambda: fork(team.admin, writer)).message
    assert "is stopped, and has no memory" in error_of(lambda: fork(team.admin, stopped)).message
    assert error_of(lambda: fork(team.admin, reader, name=writer.name)).field == "name"
    assert [mount.source for mount in fork(team.admin, reader)[0].mounts.all()] == ["cache:snapshot"]

    fake_host.obstacle = "vim (process 7) still uses the deleted file /tmp/x."
    pause_sandbox(actor=team.admin, sandbox=reader)
    assert error_of(lambda: fork(team.admin, reader)).message == fake_host.obstacle


def test_a_snapshot_with_memory_is_charged_for_it_and_does_not_start_its_service_twice(team, fake_host):
    source = create(team.admin, size="1vcpu-2gb", on_start="serve")

    snapshot = save_snapshot(actor=team.admin, sandbox=source, name="ready", memory=True)
    same, other = (create(team.admin, snapshot="ready", on_start=line) for line in ("serve", "watch"))

    assert meters.stored_bytes(team.workspace.id) == snapshot.used_bytes == 3 * 10**9
    assert fake_host.runs[same.run_id].spec.memory_from == "snapshot"
    assert [sorted(box.commands.values_list("line", flat=True)) for box in (same, other)] == [
        ["serve"],
        ["serve", "watch"],
    ]


def test_a_snapshot_with_memory_needs_a_machine_without_drives(team):
    get_or_create_drive(actor=team.admin, name="cache")
    mounting = create(team.admin, mounts={"/data": "cache"})
    stopped = stop_sandbox(actor=team.admin, sandbox=create(team.admin))

    codes = [
        error_of(lambda box=box: save_snapshot(actor=team.admin, sandbox=box, name="ready", memory=True)).code
        for box in (mounting, stopped)
    ]

    assert codes == ["cannot_save", "not_running"]
