"""Measures how much host memory an idle sandbox uses, as its proportional set size."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.support.baselines import bare_runsc, cold_boot
from benchmarks.support.comparison import Comparison
from benchmarks.support.installation import MACHINE_SIZE, OVERCOMMITTED, SIZE, RunningInstallation, running
from benchmarks.support.processes import descendants_of, megabytes_of, parent_of
from sandglass import Sandbox

# Sandboxes share memory pages with each other, so the figure depends on how many are running.
COUNT = 5
REST_SECONDS = 10


def idle() -> Iterator[Comparison]:
    with running("qemu", SANDGLASS_WARM_SANDBOXES="0", **OVERCOMMITTED) as live:
        ours, cold = (
            _sandboxes(live),
            [cold_boot(live, MACHINE_SIZE, rest_seconds=REST_SECONDS)[1] for _ in range(2)],
        )
    yield Comparison("Memory of an idle microVM", "A cold-booted microVM", 0.4, ours, cold, "MB")

    with running("gvisor", SANDGLASS_WARM_SANDBOXES="0", **OVERCOMMITTED) as live:
        ours, bare = _sandboxes(live), _bare(live)
    baseline = "Bare `runsc` with an idle Python"
    yield Comparison("Memory of an idle sandbox, gVisor", baseline, 1.4, ours, bare, "MB")


def _sandboxes(live: RunningInstallation) -> list[float]:
    """The megabytes of each sandbox and its watchdog, after the sandbox has run a command."""
    with ExitStack() as stack:
        for _ in range(COUNT):
            stack.enter_context(Sandbox.create(size=SIZE, client=live.client)).exec("true")
        time.sleep(REST_SECONDS)
        watchdogs = [
            parent_of(int(path.read_text())) for path in live.installation.host.runs.glob("*/machine.pid")
        ]
        return [megabytes_of([pid, *descendants_of(pid)]) for pid in watchdogs]


def _bare(live: RunningInstallation) -> list[float]:
    with ExitStack() as stack:
        lines = [
            stack.enter_context(bare_runsc(live, "python3", "-c", "open(0).read()")) for _ in range(COUNT)
        ]
        processes = [stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE)) for argv in lines]
        time.sleep(REST_SECONDS)
        return [megabytes_of([process.pid, *descendants_of(process.pid)]) for process in processes]
