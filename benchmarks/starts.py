"""Measures how soon a new or restarted sandbox gives its first output."""

import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from benchmarks.support.baselines import bare_runsc, cold_boot
from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import MACHINE_SIZE, OVERCOMMITTED, SIZE, RunningInstallation, running
from sandglass import Sandbox

AT_ONCE = 20


def gvisor() -> Iterator[Comparison]:
    with running("gvisor") as live:
        warm = interleave(lambda: time_create(live, from_warm_pool=True), lambda: time_bare(live), rounds=30)
    yield Comparison("Create to first output, gVisor, warm pool", "Bare `runsc run true`", 0.3, *warm)

    with running("gvisor", SANDGLASS_WARM_SANDBOXES="0") as live:
        empty = interleave(
            lambda: time_create(live, from_warm_pool=False), lambda: time_bare(live), rounds=20
        )
        yield Comparison("Create to first output, gVisor, empty pool", "Bare `runsc run true`", 1.7, *empty)
        yield _restart(live, "gVisor")


def microvm() -> Iterator[Comparison]:
    for pool, count, target in (("warm", "4", 0.03), ("empty", "0", 0.1)):
        with running("qemu", SANDGLASS_WARM_SANDBOXES=count) as live:
            samples = _compare_with_cold_boot(live, from_warm_pool=pool == "warm")
            yield Comparison(f"Create to first output, microVM, {pool} pool", "A cold boot", target, *samples)
            if pool == "empty":
                yield _restart(live, "microVM")


def burst() -> Iterator[Comparison]:
    """Times simultaneous creates until the last sandbox has given its output. Any failure ends the benchmark."""
    with running("gvisor", **OVERCOMMITTED) as live:

        def ours() -> float:
            live.wait_until_quiet()
            boxes: list[Sandbox] = []

            def create() -> None:
                boxes.append(box := Sandbox.create(size=SIZE, client=live.client))
                first_output(box)

            seconds = at_once([create] * AT_ONCE)
            at_once([box.delete for box in boxes])
            return seconds

        samples = interleave(ours, lambda: time_bare(live, AT_ONCE), rounds=5)
    yield Comparison("20 creates at once, gVisor", "20 bare `runsc run true` at once", 2.5, *samples)


def _compare_with_cold_boot(
    live: RunningInstallation, *, from_warm_pool: bool
) -> tuple[list[float], list[float]]:
    def boot() -> float:
        live.wait_until_quiet()
        return cold_boot(live, MACHINE_SIZE)[0]

    return interleave(lambda: time_create(live, from_warm_pool=from_warm_pool), boot, rounds=7)


def _restart(live: RunningInstallation, isolation: str) -> Comparison:
    with Sandbox.create(size=SIZE, client=live.client) as box:

        def restart() -> float:
            live.wait_until_quiet()
            began = time.perf_counter()
            box.stop()
            box.start()
            return first_output(box) - began

        samples = interleave(restart, lambda: time_create(live, from_warm_pool=False), rounds=9)
    return Comparison(
        f"Stop, then start to first output, {isolation}", "Create with an empty pool", 1.5, *samples
    )


def time_create(live: RunningInstallation, *, from_warm_pool: bool, **options: Any) -> float:
    live.wait_until_quiet()
    began = time.perf_counter()
    with Sandbox.create(size=SIZE, client=live.client, **options) as box:
        seconds = first_output(box) - began
        youngest = min(
            (run for run in live.host.report().runs if run.state == "running"),
            key=lambda run: run.seconds or 0,
        )
        assert youngest.from_warm_pool == from_warm_pool
    return seconds


def first_output(box: Sandbox) -> float:
    arrivals = []
    box.exec(["echo", "hello"], on_stdout=lambda _: arrivals.append(time.perf_counter()))
    return arrivals[0]


def time_bare(live: RunningInstallation, count: int = 1) -> float:
    live.wait_until_quiet()
    with ExitStack() as stack:
        lines = [stack.enter_context(bare_runsc(live, "true")) for _ in range(count)]
        return at_once([lambda argv=argv: subprocess.check_call(argv) for argv in lines])  # type: ignore[misc]


def at_once(actions: list[Callable[[], object]]) -> float:
    with ThreadPoolExecutor(len(actions)) as threads:
        return timed(lambda: [future.result() for future in list(map(threads.submit, actions))])
