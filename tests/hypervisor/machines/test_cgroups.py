"""Cgroup v2, tested inside a microVM, whose kernel has v2 even if this machine has v1."""

import shlex
from pathlib import Path

import pytest

from hypervisor.machines import cgroups, memory_loan

SCRIPT = """
import subprocess, time

group = Cgroup.plan("trial")
group.create(Limits(cores=1, memory_mib=64, processes=8))

def inside(line):
    join = lambda: Path(group.join_files[0]).write_text("0")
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


RELOAD = """
group = Cgroup.plan("trial")
group.create(Limits(cores=1, memory_mib=64, processes=8))
# As systemd does at a reload, when no unit has a use for the controller.
with contextlib.suppress(OSError):
    (ROOT / "cgroup.subtree_control").write_text("-cpu")
print(Path(group.folders["cpu"], "cpu.max").read_text().strip())

group.limit_device(os.stat("/workspace").st_dev, DiskShare.of(1, 100))
print(Path(group.folders["cpu"], "io.max").read_text().split(maxsplit=1)[1])
"""

LOAN = """
import subprocess

def until(condition):
    while not condition():
        time.sleep(0.1)

group = Cgroup.plan("trial")
group.create(Limits(cores=1, memory_mib=128, processes=8))
loan = MemoryLoan(group.folders["memory"], 128 * 2**20)
join = lambda: Path(group.join_files[0]).write_text("0")
hog = subprocess.Popen(["python3", "-c", "kept = b'x' * 200 * 2**20; print(flush=True); input()"],
    preexec_fn=join, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

until(lambda: group._table("memory.events")["high"])
# This is the longest that a watchdog may wait between checks.
time.sleep(2)
print(hog.poll(), loan.open_if_needed(), hog.stdout.readline(), loan.close_if_repaid())
hog.kill()
until(loan.close_if_repaid)
print(group.ran_out_of_memory(), Path(group.folders["memory"], "memory.high").read_text())
"""


def run_in_guest(host, script):
    source = "".join(Path(module.__file__).read_text() for module in (cgroups, memory_loan)) + script
    return host.shell(host.boot(), f"python3 -c {shlex.quote(source)}").splitlines()


@pytest.mark.parametrize("host", ["qemu"], indirect=True)
def test_version_two_caps_measures_and_removes(host):
    assert run_in_guest(host, SCRIPT) == ["True False -9 True", "False True", "7 True True", "False"]


@pytest.mark.parametrize("host", ["qemu"], indirect=True)
def test_version_two_keeps_the_processor_cap_through_a_reload_and_limits_disks(host):
    assert run_in_guest(host, RELOAD) == [
        "100000 100000",
        "rbps=104857600 wbps=104857600 riops=10000 wiops=10000",
    ]


@pytest.mark.parametrize("host", ["qemu"], indirect=True)
def test_version_two_holds_a_machine_at_its_memory_limit_until_it_is_lent_more(host):
    assert run_in_guest(host, LOAN) == [r"None True b'\n' False", f"False {128 * 2**20}"]
