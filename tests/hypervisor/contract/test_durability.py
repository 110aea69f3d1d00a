"""What a host's pool holds after a power cut, and after requests that arrive out of order."""

import subprocess
import uuid

import pytest

from hypervisor.client.host import HostError
from hypervisor.protocol.messages import MountSpec
from tests.support.waiting import eventually


def copy_at_one_moment(source, target):
    before = source.stat().st_mtime_ns
    subprocess.run(["cp", "--sparse=always", source, target], check=True)
    return source.stat().st_mtime_ns == before


@pytest.mark.thorough_on_qemu
def test_what_was_synced_survives_a_power_cut(host):
    """A copy of the file below the pool has what had reached the disk, and nothing from any cache above it."""
    if not host.pool.file.exists():
        pytest.skip("The pool is a folder of this machine's own file system.")
    drive = MountSpec(drive_id=uuid.uuid4(), path="/data", size_gib=1, may_create=True)
    spec, snapshot_id, cut = host.boot(mounts=[drive]), uuid.uuid4(), host.pool.file.with_suffix(".cut")
    host.shell(spec, "echo saved > note")
    host.client.save_snapshot(snapshot_id, spec.sandbox_id)
    host.shell(spec, "echo own > note; echo shared > /data/note; sync note /data/note /data")

    paused = host.boot()
    talker = host.begin(paused, "seq 400000; until [ -e go ]; do sleep 0.1; done; echo on")
    eventually(lambda: host.client.command(paused.sandbox_id, talker).output_bytes > 2_600_000)
    host.pause(paused)

    eventually(lambda: copy_at_one_moment(host.pool.file, cut))
    host.client.delete_sandbox(spec.sandbox_id)
    host.process.terminate()
    host.process.wait()
    cut.replace(host.pool.file)
    host.start()

    again = host.boot(spec.sandbox_id, mounts=[drive.model_copy(update={"may_create": False})])
    assert host.shell(again, "cat note /data/note").split() == ["own", "shared"]
    assert host.shell(host.boot(snapshot_id=snapshot_id), "cat note") == "saved"
    host.shell(host.resume(paused), ": > go")
    assert host.client.command(paused.sandbox_id, talker, wait_seconds=60).exit_code == 0
    assert host.output(paused, talker).split() == [*map(str, range(1, 400001)), "on"]


@pytest.mark.thorough_on_qemu
def test_a_snapshot_that_arrives_after_its_deletion_is_not_saved(host):
    spec, snapshot_id = host.boot(), uuid.uuid4()
    host.client.delete_snapshot(snapshot_id)

    with pytest.raises(HostError, match="given up"):
        host.client.save_snapshot(snapshot_id, spec.sandbox_id)

    assert not any(host.pool.snapshots.iterdir())
