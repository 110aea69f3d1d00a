"""Measures memory growth over ten minutes of mixed work in 50 sandboxes, and processor use when idle."""

import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.support.comparison import Comparison
from benchmarks.support.installation import OVERCOMMITTED, RunningInstallation, running
from benchmarks.support.processes import command_line, cpu_seconds_of, descendants_of, megabytes_of
from sandglass import Sandbox

SANDBOXES = 50
MINUTES = 10
# Thread pools, connection pools and caches fill during these first minutes, so they are not measured.
SETTLING_MINUTES = 3
IDLE_SECONDS = 60

_SERVICES = ("portal.", "celery", " serve ", "redis-server")


def soak() -> Iterator[Comparison]:
    """Fails at any error. Measures the memory of all services but PostgreSQL, whose cache grows with its tables."""
    with running("gvisor", **OVERCOMMITTED) as live, ThreadPoolExecutor(SANDBOXES) as threads:
        live.manage("credit", "grant", "main", "100", "--reference=soak", "--reason=soak")
        boxes = [Sandbox.create(size="1vcpu-2gb", client=live.client) for _ in range(SANDBOXES)]
        deadline = time.monotonic() + MINUTES * 60
        users = [threads.submit(_work, live, box, random.Random(n), deadline) for n, box in enumerate(boxes)]

        samples = []
        while time.monotonic() < deadline:
            samples.append(megabytes_of(pid for pid in descendants_of(live.pid) if _is_service(pid)))
            time.sleep(10)
        steps = sum(user.result() for user in users)
        live.manage("verify-ledger")

    early = samples[SETTLING_MINUTES * 6 :][:6]
    measure = f"The services' memory in the last of ten minutes: 50 sandboxes, {steps:,} steps, no error"
    yield Comparison(measure, "In the fourth minute", 1.05, samples[-6:], early, "MB")


def idle() -> Iterator[Comparison]:
    """Measures the processor time of an installation whose warm pools are full."""
    for backend in ("gvisor", "qemu"):
        with running(backend) as live:
            live.wait_until_quiet()
            time.sleep(10)
            before = cpu_seconds_of([live.pid, *descendants_of(live.pid)])
            time.sleep(IDLE_SECONDS)
            used = cpu_seconds_of([live.pid, *descendants_of(live.pid)]) - before
        yield Comparison(
            f"Processor time of an idle minute, {backend}", "One core", 0.05, [used], [IDLE_SECONDS]
        )


def _is_service(pid: int) -> bool:
    return any(words in command_line(pid) for words in _SERVICES)


def _work(live: RunningInstallation, box: Sandbox, rng: random.Random, deadline: float) -> int:
    steps = 0
    while time.monotonic() < deadline:
        time.sleep(rng.uniform(1, 7))
        steps += 1
        match rng.choices(
            ["compute", "output", "file", "terminal", "restart", "replace"], [30, 20, 25, 15, 2, 1]
        ):
            case ["compute"]:
                assert box.exec("python3 -c 'print(sum(range(10**5)))'").stdout == "4999950000\n"
            case ["output"]:
                assert len(box.exec("head -c 1M /dev/zero").stdout_bytes) == 2**20
            case ["file"]:
                box.upload("data", content := os.urandom(200_000))
                assert box.download("data") == content
            case ["terminal"]:
                assert "42" in box.terminal(stdin="echo $((6 * 7)); exit\n").wait().stdout
            case ["restart"]:
                box.stop()
                box.start()
            case _:
                box.delete()
                box = Sandbox.create(size="1vcpu-2gb", client=live.client)
    return steps
