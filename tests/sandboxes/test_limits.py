"""A workspace's limits, idle stops and variables."""

import pytest

from common.errors import ApiError
from sandboxes import sweeps
from sandboxes.commands.actions import run_command, signal_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.limits import set_limits
from sandboxes.models import Sandbox
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import OPERATOR
from tests.support.waiting import at_once
from workspaces.models import AuditEvent

pytestmark = pytest.mark.usefixtures("fake_host")


def run(team, sandbox, line, **options):
    return run_command(actor=team.member, sandbox=sandbox, invocation=Invocation(line, **options))


def states():
    return list(Command.objects.order_by("created_at").values_list("state", flat=True))


def test_of_five_creates_under_a_limit_of_two_two_succeed(team):
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=2, commands=None)

    results = at_once(*[lambda: create(team.admin, size="1vcpu-2gb")] * 5)

    assert sum("may run 2 sandboxes at once" in str(result) for result in results) == 3
    assert create(team.outsider).state == "running"


def test_commands_past_the_limit_wait_their_turn(team, fake_host):
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=None, commands=1)
    sandbox = create(team.admin)
    first, second, third = (run(team, sandbox, f"job {n}", env={"KEY": "swordfish"}) for n in range(3))
    assert states() == ["running", "queued", "queued"]
    assert "swordfish" not in str(list(Command.objects.values()))

    signal_command(actor=team.member, command=second)
    signal_command(actor=team.member, command=first)

    assert states() == ["killed", "killed", "running"]
    assert fake_host.specs[third.id].env["KEY"] == "swordfish"
    assert second.id not in fake_host.specs


def test_simultaneous_commands_do_not_pass_the_limit(team):
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=None, commands=3)
    sandbox = create(team.admin)

    at_once(*[lambda: run(team, sandbox, "job")] * 8)

    assert states().count("running") == 3


def test_an_idle_sandbox_stops_and_a_busy_one_does_not(clock, team):
    sandbox = create(team.admin, idle_stop="2m")
    command = run(team, sandbox, "job")
    pass_time(clock, 300)
    assert fresh(sandbox).state == "running"

    signal_command(actor=team.member, command=command)
    pass_time(clock, 180)

    assert (fresh(sandbox).state, fresh(sandbox).reason) == (
        "stopped",
        "It was idle for 2m. Its files are kept.",
    )


def test_a_sandboxs_variables_reach_each_command_and_are_stored_encrypted(team, fake_host):
    sandbox = create(team.admin, env={"KEY": "swordfish", "MODE": "a"})

    command = run(team, sandbox, "job", env={"MODE": "b"})

    assert fake_host.specs[command.id].env == {
        "KEY": "swordfish",
        "MODE": "b",
        "SANDGLASS_SANDBOX_ID": str(sandbox.id),
    }
    assert "swordfish" not in str([*Sandbox.objects.values(), *AuditEvent.objects.values()])


def test_no_size_is_available_on_a_host_that_is_low_on_disk(team, fake_host):
    fake_host.disk_is_low = True
    sweeps.sweep()

    with pytest.raises(ApiError, match="No host has disk space") as caught:
        create(team.admin)
    assert caught.value.code == "no_capacity"
