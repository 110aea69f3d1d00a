"""Drives and snapshots on a host, on every backend."""

import contextlib
import os
import signal
import uuid

import pytest

from hypervisor.client.host import HostError
from hypervisor.protocol.messages import MountSpec
from hypervisor.system.records import read_record
from tests.support.host_daemon import report_of, run_spec, wait_for_end
from tests.support.waiting import eventually

MB = 10**6
# Each file is whole before the next begins, and before it is counted. Whether it is flushed is up to the test.
WRITER = """python3 -c '
import itertools, os
for n in itertools.count():
    with open(f"/data/{n}", "wb") as file:
        file.write(n.to_bytes(4) * 10000)
        file.flush()
        %s
    print(n, flush=True)
'"""
WHOLE = """python3 -c '
import os
n = 0
while os.path.exists(f"/data/{n}") and open(f"/data/{n}", "rb").read() == n.to_bytes(4) * 10000:
    n += 1
print(n, len(os.listdir("/data")))
'"""


@pytest.fixture
def writable():
    return MountSpec(drive_id=uuid.uuid4(), path="/data", size_gib=20, may_create=True)


@pytest.fixture
def frozen(writable):
    return writable.model_copy(update={"read_only": True, "may_create": False})


@pytest.mark.thorough_on_qemu
def test_an_old_reader_keeps_its_view_and_files_outlive_their_sandbox(host, writable, frozen):
    writer = host.boot(mounts=[writable])
    host.shell(writer, "echo first > /data/note", user="sandbox")
    old = host.boot(mounts=[frozen])
    host.shell(writer, "echo second > /data/note")
    new = host.boot(mounts=[frozen])

    assert [host.shell(reader, "cat /data/note") for reader in (old, new)] == ["first", "second"]
    assert "Read-only" in host.shell(old, "mount -o remount,rw /data; ! touch /data/more")

    host.shell(writer, "echo unsynced > /data/last")
    host.client.delete_sandbox(writer.sandbox_id)
    assert (
        host.shell(host.boot(mounts=[writable]), "cd /data; stat -c %U note; cat *")
        == "sandbox\nunsynced\nsecond"
    )


@pytest.mark.thorough_on_qemu
def test_every_name_of_a_file_has_the_same_contents_and_mode(host, writable):
    spec = host.boot(mounts=[writable])
    script = """
        echo 1 > a; ln a b; exec 3>> b
        echo 2 >> a; echo 3 >> b; echo 4 >> a; echo 5 >&3; chmod 600 a
        cat a b; stat -c '%s %a %h' a b
    """

    for folder in ("/workspace", "/tmp", "/root", "/data"):
        assert host.shell(spec, f"cd {folder}; {script}").split() == [*"12345" * 2, *["10", "600", "2"] * 2]


@pytest.mark.thorough_on_qemu
def test_a_file_of_the_image_stays_the_same_file_once_it_is_written(host):
    script = """
        cd /usr/share/base-files; exec 3< motd; before=$(stat -c %i . motd)
        echo added >> motd
        test "$(stat -c %i . motd)" = "$before" && /bin/pwd && tail -1 <&3
    """

    assert host.shell(host.boot(), script).split() == ["/usr/share/base-files", "added"]


def test_a_view_is_of_one_moment_while_the_writer_works(host, writable, frozen):
    writer = host.boot(mounts=[writable])
    work = host.begin(writer, WRITER % 'n % 10 or __import__("time").sleep(0.01)')
    eventually(lambda: host.client.command(writer.sandbox_id, work).output_bytes > 100)

    whole, present = map(int, host.shell(host.boot(mounts=[frozen]), WHOLE).split())

    assert 30 < whole >= present - 1
    before = host.client.command(writer.sandbox_id, work).output_bytes
    eventually(lambda: host.client.command(writer.sandbox_id, work).output_bytes > before)


def test_every_flushed_file_is_whole_after_the_machine_is_killed(host, writable):
    writer = host.boot(mounts=[writable])
    work = host.begin(writer, WRITER % "os.fsync(file.fileno())")
    eventually(lambda: host.client.command(writer.sandbox_id, work).output_bytes > 100)

    cgroup = read_record(host.directory.runs / str(writer.id) / "cgroup.json")
    with open(f"{cgroup['pids']}/cgroup.procs") as processes:
        for pid in processes.read().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    assert (end := wait_for_end(host.client, writer)).cause == "crashed"
    flushed = len(host.output(writer, work).split())
    assert int(host.shell(host.boot(mounts=[writable]), WHOLE).split()[0]) >= flushed
    assert end.mounts[0].written_bytes >= flushed * 40_000


@pytest.mark.thorough_on_qemu
def test_the_host_itself_allows_one_writer_even_after_a_restart(host, writable):
    first = host.boot(mounts=[writable])
    host.process.terminate()
    host.process.wait()
    host.start()

    assert "still has the drive open" in host.client.start_run(run_spec(mounts=[writable])).detail
    assert host.shell(first, "echo kept | tee /data/note") == "kept"
    host.client.stop_run(first.id)
    assert host.shell(host.boot(mounts=[writable]), "cat /data/note") == "kept"


@pytest.mark.thorough_on_qemu
def test_the_meters_agree_with_a_known_write_and_read(host, writable, frozen):
    writer = host.boot(mounts=[writable])
    host.shell(
        writer,
        "cd /data; head -c 100MB /dev/zero > kept; head -c 50MB /dev/zero > gone; sync; rm gone; head -c "
        "30MB /dev/zero > /tmp/own",
    )
    (written,) = host.client.stop_run(writer.id).mounts
    reader = host.boot(mounts=[frozen])
    host.shell(reader, "cat /data/kept > /dev/null")
    (read,) = host.client.stop_run(reader.id).mounts

    assert (written.written_bytes, read.read_bytes) == (
        pytest.approx(150 * MB, rel=0.01),
        pytest.approx(100 * MB, rel=0.01),
    )
    assert max(written.read_bytes, read.written_bytes) < MB
    assert 100 * MB < written.used_bytes < 110 * MB


@pytest.mark.thorough_on_qemu
def test_four_drives_the_largest_of_which_takes_little_room(host):
    paths = {"/a": 1, "/workspace/node modules": 20, "/root/.cache/pip": 20, "/big": 16 * 1024}
    mounts = [
        MountSpec(drive_id=uuid.uuid4(), path=path, size_gib=size, may_create=True)
        for path, size in paths.items()
    ]
    spec = host.boot(mounts=mounts)

    listing = host.shell(
        spec,
        "df -BG --output=size /a /workspace/node* /root/.cache/pip /big | tail -n +2",
    )

    assert [int(size[:-1]) for size in listing.split()] == pytest.approx(list(paths.values()), rel=0.02)
    assert max(mount.used_bytes for mount in report_of(host.client, spec).mounts) < 50 * MB


def test_a_lost_drive_is_never_replaced_by_an_empty_one(host, writable):
    assert (
        "drive at /data is missing"
        in host.client.start_run(run_spec(mounts=[writable.model_copy(update={"may_create": False})])).detail
    )


def test_sandboxes_from_a_snapshot_have_its_whole_disk_and_nothing_else_in_common(host):
    source, running, stopped = host.boot(), uuid.uuid4(), uuid.uuid4()
    host.shell(source, "echo tool > /usr/local/bin/tool; echo one > note")
    assert host.client.save_snapshot(running, source.sandbox_id).used_bytes > 0
    host.shell(source, "echo two > note")
    host.client.stop_run(source.id)
    for snapshot_id in (running, stopped):
        host.client.save_snapshot(snapshot_id, source.sandbox_id)
    host.client.delete_sandbox(source.sandbox_id)

    copies = [host.boot(snapshot_id=each, host_name="copy") for each in (running, running, stopped)]
    host.client.delete_snapshot(running)
    host.shell(copies[0], "echo changed > note")

    seen = [
        host.shell(copy, "cat /usr/local/bin/tool note /etc/hostname /etc/machine-id").split()
        for copy in copies
    ]
    assert seen == [
        ["tool", note, "copy", copy.sandbox_id.hex]
        for note, copy in zip(("changed", "one", "two"), copies, strict=True)
    ]
    with pytest.raises(HostError, match="missing"):
        host.client.save_snapshot(uuid.uuid4(), source.sandbox_id)


@pytest.mark.thorough_on_qemu
def test_a_drive_that_is_full_grows_with_every_byte(host):
    mount = MountSpec(drive_id=uuid.uuid4(), path="/data", size_gib=1, may_create=True)
    spec = host.boot(mounts=[mount])
    # Reserving the first part is quick. Real bytes then fill the drive's last blocks.
    fill = "fallocate -l 850M /data/reserved; seq 99999999 > /data/last 2> /dev/null; sync; cksum /data/last"
    before = host.shell(spec, f"({fill}) 2> /dev/null")
    assert int(host.shell(spec, "df --output=avail /data | tail -1")) < 1024
    host.client.stop_run(spec.id)

    spec = host.boot(mounts=[mount.model_copy(update={"size_gib": 2, "may_create": False})])

    assert host.shell(spec, "seq 20000000 > /data/more; sync; cksum /data/last") == before
