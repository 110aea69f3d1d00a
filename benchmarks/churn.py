"""Measures what thousands of commands and connections leave behind, by comparing a later round with an earlier one."""

import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.support.comparison import Comparison, timed
from benchmarks.support.connections import ECHO_SERVER, echo_on_many
from benchmarks.support.installation import RunningInstallation, running
from benchmarks.support.processes import descendants_of, gvisor_kernel_of, megabytes_of
from benchmarks.transfers import forwarded
from sandglass import Sandbox

COMMANDS = 2000
CONNECTIONS = 1000
ROUNDS = 4
LEVEL = 1.05
# Latency varies more than memory does, from one minute to the next.
LEVEL_LATENCY = 1.25


@dataclass(frozen=True)
class Reading:
    memory_mb: float
    disk_mb: float
    latencies: list[float]


def commands_and_connections() -> Iterator[Comparison]:
    with running("gvisor") as live, Sandbox.create(client=live.client) as box:

        def command() -> None:
            assert box.exec("echo hello").stdout == "hello\n"

        live.wait_until_quiet()
        before = _read(live, box, command)
        for _ in range(COMMANDS):
            command()
        yield from _compare(
            f"after {COMMANDS:,} commands in turn", "Before", _read(live, box, command), before
        )

        with forwarded(live, box, ECHO_SERVER) as port:
            readings, crowded = [], list[Reading]()

            def connection() -> None:
                echo_on_many(port, 1)

            for _ in range(ROUNDS):
                echo_on_many(port, CONNECTIONS, lambda: crowded.append(_read(live, box, connection)))
                readings.append(_read(live, box, connection))

    # The first round fills pools and heaps, which later rounds use again.
    rounds = f"after {ROUNDS} rounds of {CONNECTIONS:,} connections at once"
    yield from _compare(rounds, "After the first round", readings[-1], readings[0])
    yield from _compare(
        f"while {CONNECTIONS:,} are open", "Once they have closed", crowded[-1], readings[-1], False
    )


def _read(live: RunningInstallation, box: Sandbox, request: Callable[[], None]) -> Reading:
    """The memory is that of the web server, the host daemon and the sandbox. The disk is the host's storage."""
    # This lets the token's rate limit recover.
    time.sleep(10)
    latencies = [timed(request) for _ in range(200)]
    kernel, daemon = gvisor_kernel_of(live.installation.host.runs, box.id), live.process_with(" serve ")
    processes = [live.process_with("portal.server.daphne"), daemon, kernel, *descendants_of(kernel)]
    storage = Path(f"/proc/{daemon}/root{live.installation.host.pool}/sandboxes/{box.id}")
    usage = subprocess.check_output(["du", "--summarize", "--block-size=1", storage])
    return Reading(megabytes_of(processes), int(usage.split()[0]) / 1e6, latencies)


def _compare(
    when: str, baseline: str, ours: Reading, theirs: Reading, has_target: bool = True
) -> Iterator[Comparison]:
    level, level_latency = (LEVEL, LEVEL_LATENCY) if has_target else (None, None)
    yield Comparison(f"Memory {when}", baseline, level, [ours.memory_mb], [theirs.memory_mb], "MB")
    yield Comparison(f"Disk {when}", baseline, level, [ours.disk_mb], [theirs.disk_mb], "MB")
    yield Comparison(f"Latency {when}", baseline, level_latency, ours.latencies, theirs.latencies)
