"""Forks, and snapshots that keep memory, on every backend."""

import asyncio
import uuid

import pytest

from hypervisor.client.host import HostError
from hypervisor.client.streams import json_in
from hypervisor.protocol.messages import CommandSpec
from tests.support.counter import COUNT, DELETED_FILE, counter
from tests.support.host_daemon import run_spec
from tests.support.streams import read_until

IDENTITY = "hostname; cat /etc/machine-id; ip route get 11.0.0.1 2>&- | grep -o 'src .*' || hostname -I"
# It reads the kernel's randomness all the time, so it is the first thing that runs in a fork.
DRAWS = """python3 -c '
import os, time
with open("draws", "w", buffering=1) as file:
    while True:
        print(os.urandom(8).hex(), file=file)
        time.sleep(0.001)
'"""


def fork(host, parent, count):
    shared = {"snapshot_id": uuid.uuid4(), "memory_from": "fork"}
    specs = [run_spec(host_name=f"fork-{number}", **shared) for number in range(count)]
    reports = {report.id: report for report in host.client.fork(parent.sandbox_id, specs)}
    assert [reports[spec.id].state for spec in specs] == ["running"] * count, reports
    return specs, [reports[spec.id] for spec in specs]


def test_three_forks_go_their_own_ways_and_share_no_kernel_randomness(host):
    parent = host.boot()
    server, drawer = host.begin(parent, counter()), host.begin(parent, DRAWS)
    assert host.shell(parent, f"echo shared > note; until [ -s draws ]; do sleep 0.1; done; {COUNT}") == "1"

    forks, reports = fork(host, parent, 3)

    family, draws = [parent, *forks], []
    for number, spec in enumerate(family):
        counts = host.shell(
            spec, f"for _ in $(seq 0 {number}); do {COUNT}; echo; done; echo {number} >> note"
        )
        assert counts.split() == [str(2 + each) for each in range(number + 1)]
        draws.append(host.shell(spec, "pkill -f '[u]random'; cat draws").split())
    assert [host.shell(spec, "cat note") for spec in family] == [f"shared\n{number}" for number in range(4)]
    for lines in zip(*(host.shell(spec, IDENTITY).splitlines() for spec in family), strict=True):
        assert len(set(lines)) == 4, lines

    # All have the draws from before the fork. From the first that differs, no two have one in common.
    before = next(n for n, values in enumerate(zip(*draws, strict=False)) if len(set(values)) > 1)
    later = [value for each in draws for value in each[before:]]
    assert len(set(later)) == len(later) > 4

    for number, (spec, report) in enumerate(zip(forks, reports, strict=True), start=1):
        own = {original: command for command, original in report.inherited_commands.items()}
        assert own.keys() == {server, drawer}
        assert host.output(spec, own[server]).splitlines()[1:] == [
            f"counted {n + 1}" for n in range(number + 2)
        ]
    assert not any(host.pool.temporary.glob("*-*"))


@pytest.mark.thorough_on_qemu
def test_a_paused_sandbox_forks_with_its_terminals_and_stays_paused(host):
    parent = host.boot()

    async def type_in(spec, line, wanted, **options):
        stream = await host.open(spec, "terminal", grace_seconds=900, **options)
        await stream.opened()
        await stream.write(line)
        await read_until(stream, wanted)

    shell = CommandSpec(
        id=uuid.uuid4(), argv=["bash"], stdin=True, foreground=True, terminal=(24, 80), private=True
    )
    asyncio.run(
        type_in(
            parent,
            b"word=$((6*7)); echo set$word\n",
            b"set42",
            id=shell.id,
            command=shell,
            owner={"user_id": 1},
        )
    )
    host.pause(parent)

    (child,), _ = fork(host, parent, 1)

    (terminal,) = host.client.terminals(child.sandbox_id)
    assert (terminal.id != shell.id, terminal.owner) == (True, {"user_id": 1})

    async def ask(spec, terminal_id):
        stream = await host.open(spec, "terminal", id=terminal_id, grace_seconds=900)
        await stream.write_at(json_in(await stream.opened())["input"], b"echo has$word\n")
        await read_until(stream, b"has42")

    asyncio.run(asyncio.wait_for(ask(child, terminal.id), 30))
    asyncio.run(asyncio.wait_for(ask(host.resume(parent), shell.id), 30))


@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_a_fork_that_cannot_carry_memory_is_refused_with_the_cause(host):
    parent = host.boot()
    host.begin(parent, counter(DELETED_FILE))
    assert host.shell(parent, COUNT) == "1"

    with pytest.raises(HostError, match=r"python3 .* still uses the deleted file"):
        fork(host, parent, 2)

    assert host.shell(parent, COUNT) == "2"
    assert [run.id for run in host.client.report().runs] == [parent.id]


@pytest.mark.thorough_on_qemu
def test_a_snapshot_with_memory_starts_with_its_services_up(host):
    source, snapshot_id = host.boot(), uuid.uuid4()
    server = host.begin(source, counter())
    assert host.shell(source, f"echo saved > note; {COUNT}") == "1"

    saved = host.client.save_snapshot(snapshot_id, source.sandbox_id, with_memory=True)
    host.client.delete_sandbox(source.sandbox_id)
    host.restart()

    assert saved.commands == [server]
    assert saved.used_bytes > saved.memory_bytes > 0
    # The second start repeats a first one that the portal has given up.
    sandbox_id = uuid.uuid4()
    for _ in range(2):
        spec = host.boot(sandbox_id, snapshot_id=snapshot_id, memory_from="snapshot", may_create_disk=True)
        assert host.shell(spec, f"cat note; {COUNT}; echo later > note").split() == ["saved", "2"]
        host.client.stop_run(spec.id)
    larger = run_spec(snapshot_id=snapshot_id, memory_from="snapshot", disk_gib=6)
    assert "smaller disk" in host.client.start_run(larger).memory_lost_because
    assert host.shell(larger, "cat note; pgrep python3 || true") == "saved"
