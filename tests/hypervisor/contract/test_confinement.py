"""A sandbox's processes are confined and capped, and exhausting one harms nobody else."""

import contextlib
import os
import shlex
import shutil
from pathlib import Path

import pytest

from hypervisor.protocol.errors import HostError
from tests.support.host_daemon import confirmed_cgroup, kernel_of, report_of, run_spec, wait_for_end
from tests.support.processes import status
from tests.support.waiting import eventually


def test_each_machine_has_its_own_user_and_namespaces_under_seccomp(host):
    first, second = (kernel_of(confirmed_cgroup(host, host.boot())) for _ in range(2))

    assert len({status(first, "Uid"), status(second, "Uid")}) == 2
    assert min(int(status(pid, "Uid")) for pid in (first, second)) > 2**29
    assert (status(first, "Seccomp"), status(first, "NoNewPrivs")) == ("2", "1")
    for kind in ("mnt", "pid", "net", "ipc"):
        assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in (first, second, host.process.pid)}) == 3


def test_a_machines_process_sees_no_file_of_the_hosts(host):
    root = Path(f"/proc/{kernel_of(confirmed_cgroup(host, host.boot()))}/root")

    assert list(root.iterdir())
    assert not [
        name for name in ("etc/shadow", "home", "root", "run", "tmp", "var") if (root / name).exists()
    ]


def test_nothing_of_the_hosts_environment_reaches_a_guest(host):
    host.restart(A_HOST_SECRET="swordfish")
    spec = host.boot()

    assert "swordfish" not in host.shell(spec, "env; cat /proc/1/environ /proc/1/cmdline /proc/cmdline")
    assert b"swordfish" not in Path(f"/proc/{kernel_of(confirmed_cgroup(host, spec))}/environ").read_bytes()


def test_a_command_is_first_refused_a_thread_at_its_limit(host):
    spec = host.boot()
    confirmed_cgroup(host, spec)
    program = """
import contextlib, threading
threading.stack_size(65536)
with contextlib.suppress(RuntimeError):
    for _ in range(1000):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
print(threading.active_count())
"""

    threads = int(host.shell(spec, f"exec python3 -c {shlex.quote(program)}"))

    # Past the limit, gVisor rejects each new thread only by chance.
    assert 512 <= threads <= (999 if host.backend == "gvisor" else 512)
    assert host.shell(spec, "echo fine") == "fine"


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_a_fork_bomb_hurts_only_its_own_sandbox(host):
    bomb, neighbour = host.boot(memory_mib=512), host.boot()
    confirmed_cgroup(host, bomb)
    host.shell(bomb, "echo kept > note")

    command = host.begin(bomb, "f() { sleep 600 & f | f; }; f")
    eventually(lambda: host.client.command(bomb.sandbox_id, command).output_bytes, seconds=120)
    assert host.shell(neighbour, "echo fine") == "fine"
    assert "Resource temporarily unavailable" in host.output(bomb, command)
    races_with_the_hosts_limit = host.backend == "gvisor"
    with contextlib.suppress(HostError) if races_with_the_hosts_limit else contextlib.nullcontext():
        host.client.signal_command(bomb.sandbox_id, command, 9)
    patience = 120 if races_with_the_hosts_limit else 60
    state = host.client.command(bomb.sandbox_id, command, wait_seconds=patience).state

    def is_calm():
        """A guest that is clearing away a thousand processes may not begin a command within the host's minute."""
        counting = host.begin(bomb, "test $(ps -e | wc -l) -lt 100")
        return host.client.command(bomb.sandbox_id, counting, wait_seconds=120).exit_code == 0

    try:
        eventually(is_calm, seconds=180 if races_with_the_hosts_limit else 30)
    except HostError:
        # Until the last process has gone, gVisor may meet the host's limit, which ends its machine.
        assert races_with_the_hosts_limit
        assert wait_for_end(host.client, bomb).cause == "out_of_processes"
        bomb = host.boot(bomb.sandbox_id)
        eventually(is_calm)
    else:
        assert state == "killed"
    assert host.shell(bomb, "cat note") == "kept"


@pytest.mark.parametrize("host", ["gvisor"], indirect=True)
def test_a_machine_that_the_host_refuses_a_process_ends_with_that_reason(host):
    spec = host.boot()
    host.shell(spec, "echo kept > note")
    pids = Path(confirmed_cgroup(host, spec).folders["pids"])
    (pids / "pids.max").write_text(str(int((pids / "pids.current").read_text()) + 40))

    host.begin(spec, "for n in $(seq 100); do sleep 600 & done; wait")

    assert wait_for_end(host.client, spec).cause == "out_of_processes"
    assert host.shell(host.boot(spec.sandbox_id), "cat note") == "kept"


def test_a_full_disk_is_the_sandboxs_own_problem(host):
    spec = host.boot(disk_gib=1)
    confirmed_cgroup(host, spec)

    assert "No space left" in host.shell(spec, "fallocate -l 900M big; ! cat /dev/zero > rest")
    host.client.stop_run(spec.id)

    assert (host.pool.sandboxes / str(spec.sandbox_id) / "disk.ext4").stat().st_size == 2**30
    assert host.shell(host.boot(spec.sandbox_id), "rm big rest; echo room > note; cat note") == "room"


@pytest.mark.thorough_on_qemu
def test_the_hosts_reserve_refuses_new_disks_and_stops_whoever_is_filling_it(host):
    filler, printer, quiet = host.boot(disk_gib=1), host.boot(), host.boot()
    confirmed_cgroup(host, filler)
    host.restart(SANDGLASS_DISK_RESERVE_GIB=str(shutil.disk_usage(host.directory.path).total // 2**30 * 3))
    try:
        assert host.client.report().disk_is_low
        assert "short of disk space" in host.client.start_run(run_spec()).detail

        host.begin(filler, "for n in $(seq 40); do head -c 8M /dev/zero >> big; sync; sleep 0.3; done")
        host.begin(printer, "for n in $(seq 60); do head -c 1M /dev/zero; sleep 0.3; done")

        assert {wait_for_end(host.client, each).cause for each in (filler, printer)} == {"host_disk_full"}
        assert report_of(host.client, quiet).state == "running"
    finally:
        host.restart()


def test_a_flooded_console_stays_small(host):
    spec = host.boot()

    host.shell(spec, "timeout 2 yes > /proc/1/fd/1; true")

    assert sum(path.stat().st_size for path in (host.directory.runs / str(spec.id)).iterdir()) < 200_000
    assert host.client.stop_run(spec.id).cause == "stopped"
