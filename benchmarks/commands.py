"""Measures commands and large transfers under gVisor, compared with OpenSSH on loopback."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.support.baselines import openssh
from benchmarks.support.comparison import Comparison, Probe, interleave, timed
from benchmarks.support.installation import RunningInstallation, running
from sandglass import Sandbox

GIGABYTE = 10**9
# The target is half of OpenSSH's transfer rate, which is twice its time.
BULK_TARGET = 2

_CLI = str(Path(sys.executable).with_name("sandglass"))
_SPAWN = """
import os, time
for _ in range(100):
    time.sleep(0.015)
    began = time.perf_counter()
    os.waitpid(os.posix_spawn("/bin/bash", ["bash", "-c", "true"], os.environ), 0)
    print(time.perf_counter() - began)
"""


def execute() -> Iterator[Comparison]:
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:
        live.wait_until_quiet()
        shared = _process(live, ssh.argv("peer", "true", multiplexed=True))
        sdk = interleave(lambda: timed(lambda: box.exec("true")), shared, rounds=100)
        ours = _process(live, [_CLI, "sandboxes", "exec", box.name, "--", "true"])
        cli = interleave(ours, _process(live, ssh.argv("peer", "true")), rounds=30)
        inside = list(map(float, box.exec(["python3", "-c", _SPAWN]).stdout.split()))

    yield Comparison('SDK `exec("true")`, gVisor', "A multiplexed OpenSSH command", 2, *sdk)
    yield Comparison("CLI `exec -- true`, the whole process", "`ssh host true` on a new connection", 1, *cli)
    yield Comparison(
        "`bash -c true` within the guest, without Sandglass", "A multiplexed command", None, inside, sdk[1]
    )


def bulk() -> Iterator[Comparison]:
    """Sandglass's upload is on disk when `cp` returns, while an upload by `scp` may still be in memory."""
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:
        source, there, back = (str(ssh.folder / name) for name in ("source", "there", "back"))
        Path(source).write_bytes(os.urandom(GIGABYTE))
        line, inside = "dd if=/dev/zero bs=1MB count=1000 status=none", f"{box.name}:file"
        pairs = {
            "1 GB of output": (["exec", box.name, "--", line], ssh.argv("peer", line)),
            "1 GB file up": (["cp", source, inside], ssh.argv(source, f"peer:{there}", program="scp")),
            "1 GB file down": (["cp", inside, back], ssh.argv(f"peer:{there}", back, program="scp")),
        }
        for name, (ours, theirs) in pairs.items():
            samples = interleave(
                _process(live, [_CLI, "sandboxes", *ours], sync_first=True),
                _process(live, theirs, sync_first=True),
                rounds=3,
            )
            yield Comparison(f"{name}, gVisor", "OpenSSH", BULK_TARGET, *samples)


def _process(live: RunningInstallation, argv: list[str], *, sync_first: bool = False) -> Probe:
    """Times a program. With `sync_first`, earlier writes are flushed to disk before the timing begins."""

    def probe() -> float:
        if sync_first:
            os.sync()
        quiet = subprocess.DEVNULL
        return timed(lambda: subprocess.check_call(argv, stdin=quiet, stdout=quiet, env=live.environment))

    return probe
