"""Version 2 of cgroups, on the kernel of a microVM, which has it whatever this machine has."""

import shlex
from pathlib import Path

import pytest

from hypervisor.machines import cgroups

SCRIPT = """
import subprocess, time

group = Cgroup.plan("trial")
group.create(Limits(cores=1, memory_mib=64, processes=8))

def inside(line):
    join = lambda: Path(group.entrances[0]).write_text("0")
    return subprocess.run(["sh", "-c", line], preexec_fn=join, stderr=subprocess.DEVNULL).returncode

print(group.is_v2, group.ran_out_of_memory(), inside("exec tail /dev/zero"), group.ran_out_of_memory())
print(group.ran_out_of_processes(), end=" ")
inside("for n in $(seq 20); do sleep 600 & done")
print(group.ran_out_of_processes())
print(len(group.threads()), group.cpu_seconds() > 0, group.memory_bytes() > 0)
while not group.remove():
    time.sleep(0.05)
print(Path(group.folders["cpu"]).exists())
"""


@pytest.mark.parametrize("host", ["qemu"], indirect=True)
def test_version_two_caps_measures_and_removes(host):
    output = host.shell(host.boot(), f"python3 -c {shlex.quote(Path(cgroups.__file__).read_text() + SCRIPT)}")

    assert output.splitlines() == ["True False -9 True", "False True", "7 True True", "False"]
