"""Measures commands under gVisor, compared with OpenSSH on loopback, and beside a guest that hangs."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.support.baselines import openssh
from benchmarks.support.comparison import Comparison, interleave, p95, timed
from benchmarks.support.installation import CLI, OVERCOMMITTED, running
from benchmarks.support.processes import gvisor_kernel_of
from sandglass import Sandbox

WAITING = 200

_SPAWN = """
import os, sys, time
for _ in range(100):
    time.sleep(0.015)
    began = time.perf_counter()
    os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    print(time.perf_counter() - began)
"""
_WAIT = """
import asyncio, sys, sandglass
async def main():
    box = await sandglass.AsyncSandbox.named(sys.argv[1])
    await asyncio.gather(*(box.exec("true") for _ in range(int(sys.argv[2]))))
asyncio.run(main())
"""


def execute() -> Iterator[Comparison]:
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:
        live.wait_until_quiet()
        shared = live.timer_of(ssh.argv("peer", "true", multiplexed=True))
        sdk = interleave(lambda: timed(lambda: box.exec("true")), shared, rounds=200)
        with_shell = interleave(lambda: timed(lambda: box.exec("true && true")), shared, rounds=100)
        ours = live.timer_of([CLI, "sandboxes", "exec", box.name, "--", "true"])
        cli = interleave(ours, live.timer_of(ssh.argv("peer", "true")), rounds=30)
        inside = {
            line: list(map(float, box.exec(["python3", "-c", _SPAWN, *line.split()]).stdout.split()))
            for line in ("/bin/true", "bash -c true")
        }

    yield Comparison('SDK `exec("true")`, gVisor', "A multiplexed OpenSSH command", 1.5, *sdk)
    yield Comparison(
        'SDK `exec("true && true")`, which needs bash', "A multiplexed command", None, *with_shell
    )
    yield Comparison(
        "CLI `exec -- true`, the whole process", "`ssh host true` on a new connection", 0.6, *cli
    )
    for line, samples in inside.items():
        yield Comparison(
            f"`{line}` within the guest, without Sandglass", "A multiplexed command", None, samples, sdk[1]
        )


def beside_a_hung_guest() -> Iterator[Comparison]:
    with running("gvisor", **OVERCOMMITTED) as live, Sandbox.create(client=live.client) as box:
        hung = Sandbox.create(client=live.client)
        live.wait_until_quiet()
        quiet, loaded = list[float](), list[float]()
        for turn in range(1, 4):
            quiet += [timed(lambda: box.exec("true")) for _ in range(200)]
            os.kill(kernel := gvisor_kernel_of(live.installation.host.runs, hung.id), signal.SIGSTOP)
            try:
                waiting = subprocess.Popen(
                    [sys.executable, "-c", _WAIT, hung.id, str(WAITING)], env=live.environment
                )
                while len(hung.commands()) < turn * WAITING:
                    time.sleep(0.2)
                loaded += [timed(lambda: box.exec("true")) for _ in range(200)]
                assert waiting.poll() is None
            finally:
                os.kill(kernel, signal.SIGCONT)
            assert waiting.wait() == 0

    measure = f"`exec` p95, beside a hung guest with {WAITING} waiting"
    yield Comparison(measure, "Its quiet p95", 1.5, loaded, quiet, statistic=p95)
