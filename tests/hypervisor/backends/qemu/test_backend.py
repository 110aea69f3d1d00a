"""What is particular to microVMs."""

from pathlib import Path

import pytest

from benchmarks.support.processes import command_line
from hypervisor.backends.base import MachineSize
from hypervisor.backends.qemu.boot_snapshots import QemuBootSnapshot
from hypervisor.backends.qemu.process import Emulator
from tests.support.host_daemon import confirmed_cgroup, kernel_of, report_of, wait_for_end
from tests.support.processes import status

pytestmark = pytest.mark.parametrize("host", ["qemu"], indirect=True)


def test_a_start_restores_a_boot_snapshot(host):
    assert report_of(host.client, host.boot()).from_boot_snapshot


@pytest.mark.thorough
def test_a_damaged_boot_snapshot_falls_back_to_a_cold_boot(host):
    host.client.prepare_boot(vcpus=1, memory_mib=640)
    runtime = host.directory.current_runtime()
    boot_snapshot = QemuBootSnapshot(
        Emulator(host.directory.choices()["accelerator"]), runtime, MachineSize(1, 640)
    )
    (boot_snapshot.directory / "state").write_bytes(b"damaged")

    spec = host.boot(memory_mib=640)

    assert not report_of(host.client, spec).from_boot_snapshot
    assert host.shell(spec, "echo booted") == "booted"
    assert not boot_snapshot.directory.exists()


def test_qemu_is_jailed_without_bubblewrap_and_has_no_capability(host):
    cgroup = confirmed_cgroup(host, host.boot())
    qemu = kernel_of(cgroup)

    assert not [pid for pid in cgroup.threads() if "bwrap" in command_line(pid)]
    assert {int(status(qemu, name), 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd")} == {0}
    mounts = [line.split() for line in Path(f"/proc/{qemu}/mountinfo").read_text().splitlines()]
    writable = {fields[4] for fields in mounts if fields[5].startswith("rw")}
    assert {path for path in writable if not path.startswith("/dev/")} == {"/vm/disk"}


def test_a_kernel_panic_is_a_crash(host):
    spec = host.boot()

    host.begin(spec, "sleep 0.2; echo c > /proc/sysrq-trigger")

    assert wait_for_end(host.client, spec).cause == "crashed"
