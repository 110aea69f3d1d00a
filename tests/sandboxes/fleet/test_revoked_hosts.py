"""What happens to the work on a host that is revoked while it is unreachable."""

import pytest

from billing.metering import meters
from sandboxes import sweeps
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.fleet.actions import revoke_host
from sandboxes.lifecycle.actions import delete_sandbox, pause_sandbox
from sandboxes.models import Host
from tests.support.sandboxes import create, fresh
from tests.support.team import OPERATOR


@pytest.fixture
def stranded(team, fake_host):
    sandbox = create(team.admin)
    run_command(actor=team.admin, sandbox=sandbox, invocation=Invocation("sleep 300"))
    fake_host.reachable = False
    fake_host.shut_down = fake_host.report
    revoke_host(operator=OPERATOR, host=Host.objects.get())
    return fresh(sandbox)


def test_its_sandboxes_fail_and_their_commands_end(stranded):
    assert (stranded.state, Command.objects.get().state) == ("failed", "interrupted")


def test_its_paused_sandboxes_stop_and_are_no_longer_charged(team, fake_host):
    sandbox = pause_sandbox(actor=team.admin, sandbox=create(team.admin))
    fake_host.reachable, fake_host.shut_down = False, fake_host.report

    revoke_host(operator=OPERATOR, host=Host.objects.get())

    assert (fresh(sandbox).state, meters.stored_bytes(team.workspace.id)) == ("stopped", 0)


def test_a_disk_that_is_deleted_meanwhile_is_erased_when_it_returns(team, fake_host, stranded):
    assert delete_sandbox(actor=team.admin, sandbox=stranded).state == "deleted"
    sweeps.erase_storage()
    assert fake_host.disks == {stranded.id}

    fake_host.reachable = True
    Host.objects.update(address="fake")
    sweeps.erase_storage()

    assert (fake_host.disks, fresh(stranded).disk.erase_at) == (set(), None)
