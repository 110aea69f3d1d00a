"""Measures what thousands of commands and connections leave behind, by comparing a late reading with an early one."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.support.baselines import openssh
from benchmarks.support.comparison import Comparison, Probe, interleave, timed
from benchmarks.support.connections import ECHO_SERVER, echo_on_many
from benchmarks.support.installation import RunningInstallation, running
from benchmarks.support.processes import descendants_of, gvisor_kernel_of, megabytes_of
from benchmarks.transfers import forwarded
from sandglass import Sandbox

COMMANDS = 2000
CONNECTIONS = 1000
# Heaps grow during the first half of the rounds, and the second half must make do with them.
ROUNDS = 16
# A round uses up its token's rate limit, which takes this long to recover.
PAUSE_SECONDS = 10


@dataclass(frozen=True)
class Reading:
    services_mb: float
    sandbox_mb: float
    disk_mb: float
    stored_commands_mb: float
    # The machine's speed changes between readings, so these are multiples of a multiplexed OpenSSH command's time.
    latencies: list[float]


def commands_and_connections() -> Iterator[Comparison]:
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:
        read = partial(_read, live, box, live.timer_of(ssh.argv("peer", "true", multiplexed=True)))

        def command() -> None:
            assert box.exec("echo hello").stdout == "hello\n"

        live.wait_until_quiet()
        before = read(command)
        for _ in range(COMMANDS):
            command()
        after = read(command)
        yield from _compare(f"after {COMMANDS:,} commands in turn", "Before them", after, before)
        stored = [after.stored_commands_mb], [before.stored_commands_mb]
        yield Comparison("The stored commands, with their output", "Before them", None, *stored, "MB")

        with forwarded(live, box, ECHO_SERVER) as port:
            readings = []
            for number in range(1, ROUNDS + 1):
                echo_on_many(port, CONNECTIONS)
                time.sleep(PAUSE_SECONDS)
                if number in (ROUNDS // 2, ROUNDS):
                    readings.append(read(partial(echo_on_many, port, 1)))

    when = f"after {ROUNDS} rounds of {CONNECTIONS:,} connections at once"
    yield from _compare(when, f"After {ROUNDS // 2} rounds", readings[1], readings[0])


def _read(live: RunningInstallation, box: Sandbox, yardstick: Probe, request: Callable[[], None]) -> Reading:
    ours, theirs = interleave(lambda: timed(request), yardstick, rounds=200)
    host, daemon = live.installation.host, live.process_with(" serve ")
    kernel = gvisor_kernel_of(host.runs, box.id)
    # The daemon mounts its storage in a namespace of its own.
    storage = Path(f"/proc/{daemon}/root{host.pool.sandboxes}/{box.id}")
    stored_commands_mb = _used_mb(storage / "commands")
    return Reading(
        services_mb=megabytes_of([live.process_with("portal.server.daphne"), daemon]),
        sandbox_mb=megabytes_of([kernel, *descendants_of(kernel)]),
        disk_mb=_used_mb(storage) + _used_mb(host.runs) - stored_commands_mb,
        stored_commands_mb=stored_commands_mb,
        latencies=[seconds / statistics.median(theirs) for seconds in ours],
    )


def _used_mb(folder: Path) -> float:
    return int(subprocess.check_output(["du", "--summarize", "--block-size=1", folder]).split()[0]) / 1e6


def _compare(when: str, baseline: str, late: Reading, early: Reading) -> Iterator[Comparison]:
    for measure, ours, theirs in (
        ("The web server's and the host daemon's memory", late.services_mb, early.services_mb),
        ("The sandbox's memory", late.sandbox_mb, early.sandbox_mb),
        ("The host's disk, without the stored commands", late.disk_mb, early.disk_mb),
    ):
        yield Comparison(f"{measure}, {when}", baseline, 1.1, [ours], [theirs], "MB")
    yield Comparison(f"Latency {when}", baseline, 1.1, late.latencies, early.latencies, "× OpenSSH")
