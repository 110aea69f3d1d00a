"""Pausing and resuming in the control plane: charges, capacity, drives, failures and restarts."""

import pytest

from billing.metering import meters
from billing.wallets import balance_of
from common.errors import ApiError
from hypervisor.protocol.messages import PauseSpec
from sandboxes import sweeps
from sandboxes.commands.actions import run_command, signal_command
from sandboxes.commands.invocations import Invocation
from sandboxes.drives.actions import delete_drive, get_or_create_drive
from sandboxes.hosts.placement import capacities_of
from sandboxes.lifecycle.actions import (
    delete_sandbox,
    pause_sandbox,
    ready_for_use,
    resume_sandbox,
    start_sandbox,
    stop_sandbox,
)
from sandboxes.limits import set_limits
from sandboxes.models import Host
from sandboxes.updates.actions import Changes, update_sandbox
from tests.support.sandboxes import Crash, crash, create, credit_of, detached_terminal, fresh, pass_time
from tests.support.team import OPERATOR, Api
from workspaces.models import AuditEvent

pytestmark = pytest.mark.usefixtures("clock", "fake_host")

OBSTACLE = "python3 (process 7) still uses the deleted file /tmp/x, and gVisor cannot save that."


def paused(team, **options):
    return pause_sandbox(actor=team.admin, sandbox=create(team.admin, **options))


def resume(team, sandbox):
    return resume_sandbox(actor=team.admin, sandbox=fresh(sandbox))


def used_capacity():
    (capacity,) = capacities_of(list(Host.objects.all()))
    return capacity.used_vcpus, capacity.used_memory_mib


def error_of(action):
    with pytest.raises(ApiError) as raised:
        action()
    return raised.value


def actions_on(sandbox):
    events = AuditEvent.objects.filter(subject_id=str(sandbox.id)).order_by("id")
    return list(events.values_list("action", flat=True))


@pytest.mark.parametrize("persistent", [False, True])
def test_no_second_of_a_pause_is_compute_and_the_statement_shows_the_storage(
    team, clock, fake_host, persistent
):
    sandbox = create(team.admin, name="box", persistent=persistent)
    pass_time(clock, 100)
    slow = fake_host.pause_run
    fake_host.pause_run = lambda *arguments: (clock.advance(30), slow(*arguments))[1]

    pause_sandbox(actor=team.admin, sandbox=sandbox)

    assert (used_capacity(), balance_of(team.workspace).reserved) == ((0, 0), 0)
    assert meters.stored_bytes(team.workspace.id) == fake_host.disk_bytes + fake_host.memory_bytes
    pass_time(clock, 7200, step=1800)
    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds) == ("paused", 100)

    sandbox = resume(team, sandbox)

    assert (sandbox.state, used_capacity(), meters.stored_bytes(team.workspace.id)) == (
        "running",
        (2, 8192),
        0,
    )
    assert balance_of(team.workspace).reserved > 0
    # 3 GB for two hours of a month of 31 days.
    assert (
        meters.charged_for([sandbox.id])[sandbox.id]["storage"] == meters.monthly_cost(3 * 10**9) * 2 // 744
    )
    lines = Api(team.finance).call("GET", "/billing/statements/2027-03").json()["lines"]
    assert "Storage, 0.008 GB-month" in [line["description"] for line in lines]
    assert actions_on(sandbox) == ["sandbox.create", "sandbox.pause", "sandbox.resume"]


def test_commands_terminals_and_the_on_start_command_carry_on(team, fake_host):
    set_limits(operator=OPERATOR, workspace=team.workspace, commands=1)
    sandbox, other = create(team.admin, on_start="serve"), create(team.admin)
    command = run_command(actor=team.admin, sandbox=sandbox, invocation=Invocation("sleep 9"))
    terminal = detached_terminal(fake_host, team.admin, sandbox)

    pause_sandbox(actor=team.admin, sandbox=sandbox)
    sweeps.sweep()

    command.refresh_from_db()
    assert error_of(lambda: signal_command(actor=team.admin, command=command)).code == "not_running"
    assert run_command(actor=team.admin, sandbox=other, invocation=Invocation("true")).state == "running"
    listed = Api(team.admin).call("GET", f"/sandboxes/{sandbox.id}/terminals").json()["terminals"]
    assert [each["id"] for each in listed] == [str(terminal.id)]

    sandbox = resume(team, sandbox)
    sweeps.sweep()

    assert set(sandbox.commands.values_list("line", "state", "run", "is_paused")) == {
        (line, "running", sandbox.run_id, False) for line in ("serve", "sleep 9")
    }
    assert sandbox.commands.count() == 2


def test_memory_that_is_lost_is_said_to_be_and_the_on_start_command_runs_again(team, fake_host):
    sandbox = paused(team, on_start="serve")
    fake_host.paused.clear()

    shown = Api(team.admin).call("POST", f"/sandboxes/{sandbox.id}/resume").json()

    assert shown["state"] == "running"
    assert shown["memory_note"].startswith(
        "It started from its disk, without its processes. The saved memory is"
    )
    assert sandbox.commands.filter(line="serve").count() == 2


def test_a_sandbox_that_cannot_be_saved_is_frozen_within_its_workspaces_limit(team, clock, fake_host):
    set_limits(operator=OPERATOR, workspace=team.workspace, frozen_gib=10)
    fake_host.obstacle = OBSTACLE
    first, second = paused(team), create(team.admin)

    shown = Api(team.admin).call("GET", f"/sandboxes/{first.id}").json()
    assert (shown["state"], shown["frozen"], OBSTACLE in shown["memory_note"]) == ("paused", True, True)
    assert used_capacity() == (2, 2 * 8192)

    error = error_of(lambda: pause_sandbox(actor=team.admin, sandbox=second))
    assert (error.code, OBSTACLE in error.message, "may hold 10 GiB" in error.message) == (
        "cannot_save",
        True,
        True,
    )
    pass_time(clock, 1200)
    assert [(box.state, box.billed_seconds) for box in map(fresh, (first, second))] == [
        ("paused", 0),
        ("running", 1200),
    ]

    fake_host.memory_mib = 2 * 8192
    sweeps.sweep()
    assert resume(team, first).state == "running"
    assert pause_sandbox(actor=team.admin, sandbox=fresh(second)).state == "paused"


def test_a_pause_whose_host_is_away_ends_the_charge_and_is_finished_later(team, clock, fake_host):
    sandbox = create(team.admin)
    pass_time(clock, 60)
    fake_host.reachable = False

    response = Api(team.admin).call("POST", f"/sandboxes/{sandbox.id}/pause")
    clock.advance(120)
    fake_host.reachable = True
    pass_time(clock, 20, step=10)

    assert (response.status_code, response.json()["state"]) == (202, "pausing")
    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds) == ("paused", 60)


@pytest.mark.parametrize("how", ["boot fails", "host is down", "answer is lost", "portal dies before"])
def test_a_resume_that_fails_leaves_it_paused_with_its_memory_and_drive(team, clock, fake_host, how):
    get_or_create_drive(actor=team.admin, name="cache")
    sandbox = paused(team, mounts={"/data": "cache"})
    fake_host.boot_failure = "It broke." if how == "boot fails" else None
    fake_host.reachable = how != "host is down"
    fake_host.loses_answers_to = {"start_run"} if how == "answer is lost" else set()
    if how == "portal dies before":
        fake_host.start_run = crash

    with pytest.raises(Crash if how == "portal dies before" else ApiError):
        resume(team, sandbox)
    vars(fake_host).pop("start_run", None)
    fake_host.boot_failure, fake_host.reachable, fake_host.loses_answers_to = None, True, set()
    pass_time(clock, 40, step=5)

    assert (fresh(sandbox).state, fresh(sandbox).billed_seconds, used_capacity()) == ("paused", 0, (0, 0))
    assert meters.stored_bytes(team.workspace.id) == fake_host.disk_bytes + fake_host.memory_bytes
    assert error_of(lambda: create(team.admin, mounts={"/data": "cache"})).code == "drive_in_use"
    assert (resume(team, sandbox).state, fresh(sandbox).memory_note) == ("running", "")


def test_a_resume_that_has_happened_is_charged_though_nobody_waits_for_it(team, clock, fake_host):
    sandbox, real = paused(team), fake_host.start_run
    fake_host.start_run = lambda spec: crash(real(spec))

    with pytest.raises(Crash):
        resume(team, sandbox)
    pass_time(clock, 40, step=5)

    shown = Api(team.admin).call("GET", f"/sandboxes/{sandbox.id}").json()
    assert (shown["state"], shown["resumed"], shown["billed_seconds"]) == ("running", True, 40)


@pytest.mark.parametrize("is_persistent", [False, True])
def test_a_stop_ends_the_charge_for_saved_memory_though_the_host_is_away(team, fake_host, is_persistent):
    sandbox = paused(team, persistent=is_persistent)
    fake_host.reachable = False

    assert stop_sandbox(actor=team.admin, sandbox=sandbox).state == "stopping"
    assert meters.stored_bytes(team.workspace.id) == fake_host.disk_bytes * is_persistent


def test_a_terminal_ends_at_the_resume_if_its_user_has_lost_access_meanwhile(team, clock, fake_host):
    sandbox, other = create(team.admin), create(team.admin)
    terminal = detached_terminal(fake_host, team.member, sandbox)
    detached_terminal(fake_host, team.admin, other)
    pause_sandbox(actor=team.admin, sandbox=sandbox)
    Api(team.admin).call("PUT", f"/sandboxes/{sandbox.id}/access", {"only": []})
    pass_time(clock, 4, step=2)

    resume(team, sandbox)
    pass_time(clock, 2)

    assert terminal.state != "running"


@pytest.mark.parametrize("end", [stop_sandbox, delete_sandbox])
def test_a_paused_sandbox_keeps_its_drive_until_it_is_stopped_or_deleted(team, clock, fake_host, end):
    drive, _ = get_or_create_drive(actor=team.admin, name="cache")
    sandbox = create(team.admin, name="holder", mounts={"/data": "cache"})
    detached_terminal(fake_host, team.admin, sandbox)
    pause_sandbox(actor=team.admin, sandbox=sandbox)

    assert (
        "holder, which is paused" in error_of(lambda: create(team.admin, mounts={"/data": "cache"})).message
    )
    assert error_of(lambda: delete_drive(actor=team.admin, drive=drive)).code == "drive_in_use"
    waiting = create(team.admin, mounts={"/data": "cache"}, wait_for_drives="1h")
    pause_sandbox(actor=team.admin, sandbox=resume(team, sandbox))
    sweeps.sweep()
    assert fresh(waiting).is_waiting

    assert end(actor=team.admin, sandbox=fresh(sandbox)).state in ("stopped", "deleted")
    sweeps.sweep()

    assert (fresh(waiting).state, fake_host.paused, meters.stored_bytes(team.workspace.id)) == (
        "running",
        {},
        0,
    )
    assert actions_on(sandbox).count("terminal.end") == 1


def test_a_stop_during_a_pause_leaves_no_memory(team, fake_host):
    sandbox = create(team.admin)
    fake_host.loses_answers_to = {"pause_run"}
    assert pause_sandbox(actor=team.admin, sandbox=sandbox).state == "pausing"

    assert stop_sandbox(actor=team.admin, sandbox=fresh(sandbox)).state == "stopped"

    assert (fake_host.paused, meters.stored_bytes(team.workspace.id)) == ({}, 0)
    assert "sandboxes start" in error_of(lambda: resume(team, sandbox)).message
    assert error_of(lambda: pause_sandbox(actor=team.admin, sandbox=fresh(sandbox))).code == "not_running"


def test_a_paused_sandbox_expires_as_a_stopped_one_does(team, clock, fake_host):
    plain, saved = paused(team, ttl="1h"), paused(team, ttl="1h", on_expiry="snapshot")

    pass_time(clock, 3660, step=1830)

    assert [fresh(each).state for each in (plain, saved)] == ["expired", "expired"]
    assert (fake_host.paused, meters.stored_bytes(team.workspace.id)) == ({}, fake_host.disk_bytes)


def test_a_new_size_and_disk_wait_for_a_stop(team, fake_host):
    sandbox = paused(team, size="1vcpu-2gb")
    update_sandbox(actor=team.admin, sandbox=sandbox, changes=Changes(size="2vcpu-8gb", disk_gib=30))

    sandbox = resume(team, sandbox)
    spec = fake_host.runs[sandbox.run_id].spec
    assert (spec.vcpus, spec.disk_gib, sandbox.run.hold.size, sandbox.needs_restart) == (
        1,
        20,
        "1vcpu-2gb",
        True,
    )

    sandbox = start_sandbox(actor=team.admin, sandbox=stop_sandbox(actor=team.admin, sandbox=sandbox))
    spec = fake_host.runs[sandbox.run_id].spec
    assert (spec.vcpus, spec.disk_gib, sandbox.needs_restart) == (2, 30, False)


def test_an_idle_sandbox_pauses_and_a_member_wakes_it_by_connecting(team, clock, fake_host):
    sandbox = create(team.admin, on_idle=" Pause", start_on_connect=True)
    assert sandbox.idle_stop_seconds == 900

    pass_time(clock, 960)

    assert (fresh(sandbox).state, fresh(sandbox).reason) == ("paused", "It was idle for 15m.")
    assert ready_for_use(team.member, fresh(sandbox)).run.memory_from == "pause"


def test_an_idle_pause_is_taken_back_if_the_sandbox_is_in_use_again(team, clock, fake_host):
    sandbox, real = create(team.admin, on_idle="pause", idle_stop="1m"), fake_host.pause_run
    fake_host.pause_run = lambda run_id, wanted: real(
        run_id, PauseSpec(idle_seconds=wanted.idle_seconds * 99)
    )

    pass_time(clock, 120)

    sandbox = fresh(sandbox)
    assert (sandbox.state, sandbox.billed_seconds, sandbox.memory_note) == ("running", 120, "")
    assert "sandbox.keep_running" in actions_on(sandbox)


def test_what_a_host_pauses_to_restart_resumes_by_itself_if_it_can(team, clock, fake_host):
    resumed, held_back, left = (create(team.admin) for _ in range(3))
    pause_sandbox(actor=team.admin, sandbox=left)
    pass_time(clock, 60)
    for sandbox in (resumed, held_back):
        fake_host.pause_run(sandbox.run_id, PauseSpec())
    before = credit_of(team.admin)
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=1)
    clock.advance(600)

    for _ in range(5):
        sweeps.sweep()

    found = sorted(
        (box.state, box.billed_seconds, box.error_code) for box in map(fresh, (resumed, held_back, left))
    )
    assert found == [("paused", 0, ""), ("paused", 60, "no_capacity"), ("running", 60, "")]
    assert before - credit_of(team.admin) <= 2 * resumed.run.hold.tariff.cost(60)
