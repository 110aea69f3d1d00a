"""Commands that should not go on are ended, though no client is attached to them."""

from dataclasses import replace

import pytest

from common.errors import ApiError
from hypervisor.client.host import HostUnreachable
from sandboxes import sweeps
from sandboxes.commands.actions import run_command, signal_command
from sandboxes.commands.forced_ends import claim_commands_to_end, end_if_due
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.limits import set_limits
from sandboxes.sharing.actions import set_access
from tests.support.sandboxes import create, detached_terminal, pass_time
from tests.support.team import OPERATOR
from workspaces.login.recovery import recover_account
from workspaces.members.actions import change_role, remove_member
from workspaces.tokens.actions import issue_token, revoke_token

pytestmark = pytest.mark.usefixtures("fake_host")

JOB = Invocation("job")

WAYS = {
    "removal": lambda team, *_: remove_member(actor=team.owner, email="member@example.com"),
    "role": lambda team, *_: change_role(actor=team.owner, email="member@example.com", role="finance"),
    "limited": lambda team, sandbox, _: set_access(actor=team.owner, sandbox=sandbox, only=[]),
    "recovery": lambda team, *_: recover_account(operator=OPERATOR, user=team.member.user, revoke=False),
    "token": lambda team, _, actor: revoke_token(actor=actor, token=actor.token),
}


def states_of(*commands):
    return [Command.objects.get(id=command.id).state for command in commands]


def one_at_a_time(team):
    set_limits(operator=OPERATOR, workspace=team.workspace, sandboxes=None, commands=1)


@pytest.mark.parametrize("way", WAYS)
def test_losing_access_ends_a_terminal_and_a_queued_command_but_no_other(team, fake_host, way):
    one_at_a_time(team)
    sandbox, actor = create(team.admin), team.member
    if way == "token":
        actor = replace(actor, token=issue_token(actor=actor, name="laptop")[0])
    commands = [run_command(actor=actor, sandbox=sandbox, invocation=JOB) for _ in range(2)]
    theirs, bystanders = (detached_terminal(fake_host, each, sandbox) for each in (actor, team.admin))
    sweeps.sweep()
    assert [theirs.state, *states_of(*commands)] == ["running", "running", "queued"]

    WAYS[way](team, sandbox, actor)
    sweeps.sweep()

    assert states_of(*commands) == ["running", "killed"]
    assert (theirs.exit_code, bystanders.state) == (129, "running")


def test_a_terminal_ends_once_its_host_answers_again(clock, team, fake_host):
    terminal = detached_terminal(fake_host, team.member, create(team.admin))
    fake_host.reachable = False
    WAYS["removal"](team)
    pass_time(clock, 30, step=10)

    fake_host.reachable = True
    pass_time(clock, 20, step=10)

    assert terminal.exit_code == 129


def test_a_queued_command_whose_request_failed_never_runs(clock, team, fake_host):
    one_at_a_time(team)
    sandbox = create(team.admin)
    first = run_command(actor=team.member, sandbox=sandbox, invocation=JOB)
    fake_host.reachable = False
    with pytest.raises(ApiError, match="not answering"):
        run_command(actor=team.member, sandbox=sandbox, invocation=Invocation("refused"))

    fake_host.reachable = True
    signal_command(actor=team.member, command=first)
    pass_time(clock, 20, step=5)

    assert list(fake_host.specs) == list(Command.objects.values_list("id", flat=True)) == [first.id]


@pytest.mark.parametrize("sent_again", ["never", "before the failure", "after it", "as the sweep claims it"])
def test_a_command_whose_answer_was_lost_goes_on_only_if_it_is_asked_for_again(
    clock, team, fake_host, monkeypatch, sent_again
):
    request = {"actor": team.member, "sandbox": create(team.admin), "invocation": JOB, "idempotency_key": "k"}
    start_command = fake_host.start_command

    def lose_the_answer(*arguments):
        monkeypatch.setattr(fake_host, "start_command", start_command)
        start_command(*arguments)
        if sent_again == "before the failure":
            run_command(**request)
        raise HostUnreachable

    monkeypatch.setattr(fake_host, "start_command", lose_the_answer)
    with pytest.raises(ApiError, match="not answering"):
        run_command(**request)

    if sent_again == "after it":
        run_command(**request)
    elif sent_again == "as the sweep claims it":
        pass_time(clock, 5, step=5)
        clock.advance(10)
        (claimed,) = claim_commands_to_end()
        run_command(**request)
        end_if_due(claimed)
    pass_time(clock, 20, step=5)

    assert Command.objects.get().state == ("killed" if sent_again == "never" else "running")
