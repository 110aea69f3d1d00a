"""No sandbox gets more than its share of the host's disk."""

import uuid
from pathlib import Path

import pytest

from hypervisor.protocol.messages import MountSpec
from tests.support.host_daemon import confirmed_cgroup, kernel_of


@pytest.mark.thorough_on_qemu
def test_the_disk_and_each_drive_have_a_share_by_default(host):
    spec = host.boot(mounts=[MountSpec(drive_id=uuid.uuid4(), path="/data", size_gib=1, may_create=True)])
    cgroup = confirmed_cgroup(host, spec)

    if host.backend == "qemu":
        words = Path(f"/proc/{kernel_of(cgroup)}/cmdline").read_text().split("\0")
        limits = [word for word in words if word.startswith(("id=disk,", "id=drive0,"))]
    elif cgroup.is_v2:
        limits = Path(cgroup.folders["cpu"], "io.max").read_text().splitlines()
    else:
        limits = Path(cgroup.folders["blkio"], "blkio.throttle.write_bps_device").read_text().splitlines()

    assert [str(100 * 2**20) in limit for limit in limits] == [True, True]


@pytest.mark.thorough_on_qemu
def test_a_writer_is_held_to_its_share(host):
    host.restart(SANDGLASS_DISK_MIB_PER_VCPU="40")
    try:
        spec = host.boot()
        # Each block is synced, since cgroup v1 does not count what the host writes back by itself.
        command = host.begin(spec, "dd if=/dev/zero of=big bs=4M count=40 oflag=dsync")
        report = host.client.command(spec.sandbox_id, command, wait_seconds=120)
    finally:
        host.restart()

    # A busy machine can only make the write take longer.
    assert report.exit_code == 0
    assert report.seconds > 3
