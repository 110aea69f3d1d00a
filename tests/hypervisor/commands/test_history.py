"""A sandbox's output stays within its budget, and output that a foreground client has not read is never dropped."""

import asyncio
import uuid

import pytest

from hypervisor.agent.frames import Frame, Kind
from hypervisor.commands import budget, log
from hypervisor.commands.history import CommandHistory
from hypervisor.commands.log import Cursor
from hypervisor.commands.outcomes import Outcome
from hypervisor.machines.link import Channel
from hypervisor.protocol.messages import CommandSpec

BUDGET = 20_000


class Agent:
    """A stand-in for the link to a guest."""

    def __init__(self, directory):
        self.history, self.channels, self._by_stream = CommandHistory(directory), {}, {}

    def send(self, frame):
        pass

    def open(self, request, on_frame):
        self._by_stream[request["id"]] = channel = Channel(self, on_frame, lambda: None)
        return channel

    def begin(self, **options):
        command = self.history.add(spec := CommandSpec(id=uuid.uuid4(), argv=["job"], **options))
        command.begin(self, spec)
        return command

    def print(self, command, size):
        for _ in range(size // 100):
            self._by_stream[command.id.hex].on_frame(Frame(Kind.STDOUT, b"", command.log.end, bytes(100)))


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(log, "SEGMENT_BYTES", 500)
    monkeypatch.setattr(budget, "BUDGET_BYTES", BUDGET)
    monkeypatch.setattr(budget, "RECENT_SECONDS", 0)
    monkeypatch.setattr(budget, "MAX_OLD_COMMANDS", 5)


def on_disk(directory):
    return sum(path.stat().st_size for path in directory.rglob("*.log"))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def test_running_commands_share_the_budget(tmp_path):
    async def scenario():
        agent = Agent(tmp_path)
        quiet, awaited = agent.begin(), agent.begin(foreground=True)
        loud = [agent.begin(), agent.begin(), agent.begin(terminal=(24, 80))]
        agent.print(quiet, 1000)
        agent.print(awaited, 9000)
        for command in loud:
            agent.print(command, 30_000)

        assert BUDGET * 0.9 < on_disk(tmp_path) == agent.history.kept_bytes <= BUDGET
        assert [command.log.end for command in loud] == [30_000] * 3
        assert quiet.log.first_offset == awaited.log.first_offset == 0

    asyncio.run(scenario())


def test_when_all_of_it_is_owed_output_waits_for_the_reader(tmp_path):
    async def scenario():
        agent = Agent(tmp_path)
        command = agent.begin(foreground=True)
        agent.print(command, 30_000)
        waiting_at = command.log.end
        assert (command.log.first_offset, waiting_at < BUDGET) == (0, True)

        command.foreground.acknowledge(waiting_at)
        command.follow(agent)
        agent.print(command, 1000)
        assert command.log.end == waiting_at + 1000

    asyncio.run(scenario())


def test_a_run_of_short_commands_leaves_few_in_memory_and_all_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "RECENT_SECONDS", 300)
    monkeypatch.setattr(budget, "MAX_RECENTLY_ENDED", 3)

    async def scenario():
        agent = Agent(tmp_path)
        commands = [agent.begin() for _ in range(6)]
        commands[0].watchers.add(lambda: None)
        for command in commands:
            command.finish(Outcome("exited", 0))

        found = [agent.history.find(command.id) for command in commands]
        assert [each in commands for each in found] == [True, False, False, False, True, True]
        assert {each.report().exit_code for each in found} == {0}

    asyncio.run(scenario())


def test_old_commands_go_by_count_and_by_size_across_daemons(tmp_path):
    def kept():
        return [command for command in commands if command.directory.exists()]

    async def many():
        agent = Agent(tmp_path)
        for _ in range(8):
            commands.append(command := agent.begin())
            agent.print(command, 3000)
            command.finish(Outcome("exited", 0))
            await until(lambda command=command: agent.history.find(command.id) is not command)
            await asyncio.sleep(0.02)

    async def one_more():
        agent = Agent(tmp_path)
        command = agent.begin()
        await until(lambda: agent.history.kept_bytes)
        agent.print(command, 9000)
        assert agent.history.find(commands[4].id) is None
        assert Cursor(agent.history.find(commands[5].id).log, 0).read().offset == 0

    commands = []
    asyncio.run(many())
    assert kept() == commands[3:]
    asyncio.run(one_more())
    assert kept() == commands[5:]
