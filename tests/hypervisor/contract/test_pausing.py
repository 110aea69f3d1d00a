"""Pausing and resuming a machine with its memory, on every backend."""

import asyncio
import fcntl
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hypervisor.client.host import HostError
from hypervisor.protocol.messages import CommandSpec, MountSpec, NetworkPolicy, PauseSpec
from hypervisor.runs.run import MISSED_PINGS, PING_SECONDS
from tests.support.counter import COUNT, DELETED_FILE, counter
from tests.support.full_pool import filled
from tests.support.host_daemon import confirmed_cgroup, report_of, run_spec
from tests.support.streams import download_arguments, read_to_end, read_until
from tests.support.waiting import eventually
from tests.support.world import PUBLIC

only_gvisor = pytest.mark.parametrize("host", ["gvisor"], indirect=True)

# Whatever real programs hold, and a restore could trip over.
ASSORTED = f"""
import mmap, select, sqlite3, subprocess
own = socket.socket(type=socket.SOCK_DGRAM); own.connect(("{PUBLIC}", 80))
bound = socket.create_server((own.getsockname()[0], 7001))
local = socket.socket(socket.AF_UNIX); local.bind("/workspace/socket"); local.listen()
os.mkfifo("/workspace/fifo"); fifo = os.open("/workspace/fifo", os.O_RDWR)
shared = mmap.mmap(-1, 4096); gone = open("/dev/shm/gone", "w"); os.unlink("/dev/shm/gone")
moved = open("/root/before", "w"); os.rename("/root/before", "/root/after"); os.chmod("/root/after", 0)
database = sqlite3.connect("/workspace/db"); database.execute("pragma journal_mode=wal")
database.execute("create table t (n)"); database.execute("insert into t values (1)")
events = select.epoll(); terminal = os.openpty()
"""


def start_counter(host, holding="", **changes):
    spec = host.boot(**changes)
    server = host.begin(spec, counter(holding))
    assert host.shell(spec, COUNT, timeout_seconds=60) == "1"
    return spec, server


def read_file(host, spec, path):
    async def read():
        stream = await host.open(spec, "download", run_id=None, arguments=download_arguments(path))
        await stream.opened()
        return (await read_to_end(stream)).output.decode()

    return asyncio.run(read())


def edit_memory(host, spec, **parts):
    path = host.pool.sandboxes / str(spec.sandbox_id) / "memory/memory.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"parts": record["parts"] | parts}))


def fail_to_resume_at_the_last_step(host, paused):
    """The machine is restored, but its run cannot be recorded."""
    attempt = run_spec(paused.sandbox_id, memory_from="pause")
    folder = host.directory.runs / str(attempt.id)
    with ThreadPoolExecutor(1) as thread:
        resuming = thread.submit(host.client.start_run, attempt)
        while not (folder / "orders").exists():
            assert not resuming.done()
        (folder / f".run.json.{host.process.pid}").mkdir()
    assert (resuming.result().state, resuming.result().seconds) == ("ended", None)


def test_processes_carry_on_after_a_pause_and_a_restart_of_the_daemon(host):
    spec, server = start_counter(host, ASSORTED)
    host.shell(spec, "echo unflushed > note")
    cgroup = confirmed_cgroup(host, spec)

    pause = host.pause(spec)

    assert pause.memory_bytes > 2**20
    assert not pause.frozen_because
    assert not Path(cgroup.folders["memory"]).exists()
    assert read_file(host, spec, "note") == "unflushed\n"
    assert host.client.report().runs == []

    host.restart()
    assert host.client.command(spec.sandbox_id, server).state == "running"
    spec = host.resume(spec)

    assert host.shell(spec, COUNT) == "2"
    before, clock, after = time.time(), float(host.shell(spec, "date +%s.%N")), time.time()
    assert before - 1 < clock < after + 1
    assert host.shell(spec, "echo ping | nc -W1 -w5 site.test 80") == "ping"

    host.pause(spec)
    spec = host.resume(spec)

    assert host.shell(spec, COUNT) == "3"
    eventually(lambda: host.output(spec, server).endswith("counted 1\ncounted 2\ncounted 3"))
    assert not (host.pool.sandboxes / str(spec.sandbox_id) / "memory").exists()


@pytest.mark.thorough_on_qemu
def test_open_streams_wait_through_a_pause_which_uses_up_no_time_limit(host):
    spec = host.boot()

    async def scenario():
        shell = CommandSpec(
            id=uuid.uuid4(), argv=["cat"], stdin=True, foreground=True, terminal=(24, 80), private=True
        )
        terminal = await host.open(spec, "terminal", id=shell.id, command=shell, owner={"user_id": 1})
        limit = 4 if host.backend == "gvisor" else 20
        cat = CommandSpec(id=uuid.uuid4(), argv=["cat"], stdin=True, foreground=True, timeout_seconds=limit)
        command = await host.open(spec, "command", id=cat.id, command=cat)
        for stream in (terminal, command):
            await stream.opened()
            await stream.write(b"before ")
            await read_until(stream, b"before ")

        over_ssh = CommandSpec(id=uuid.uuid4(), argv=["echo", "late"], private=True, queued=True)
        queued = await host.open(spec, "command", id=over_ssh.id, command=over_ssh)

        await asyncio.to_thread(host.pause, spec)
        for stream in (terminal, command):
            await stream.write(b"during ")
        await asyncio.sleep(limit)
        await asyncio.to_thread(fail_to_resume_at_the_last_step, host, spec)
        resumed = await asyncio.to_thread(host.resume, spec)

        assert await read_until(terminal, b"during ") == b"during "
        assert [each.state for each in host.client.terminals(spec.sandbox_id)] == ["running"]
        # A request that was made before the resume, and arrives after it, names the earlier run.
        late = await host.open(spec, "terminal", id=shell.id)
        assert json.loads((await late.opened()).payload)["input"] == len(b"before during ")
        command.end_input()
        output, result = await read_to_end(command)
        assert (output, result["state"], result["seconds"] < limit) == (b"during ", "exited", True)

        host.client.start_command(resumed.id, over_ssh.model_copy(update={"queued": False}))
        await queued.opened()
        assert (await read_to_end(queued)).output == b"late\n"

    asyncio.run(asyncio.wait_for(scenario(), 120))


@pytest.mark.thorough_on_qemu
def test_a_connection_to_the_outside_is_reset_and_a_name_stays_allowed(host):
    spec = host.boot(network=NetworkPolicy(mode="allow", allow=["site.test"]))
    reader = host.begin(spec, "exec 3<> /dev/tcp/site.test/81; echo connected; cat <&3")
    eventually(lambda: host.output(spec, reader) == "connected")

    host.pause(spec)
    spec = host.resume(spec)

    assert host.client.command(spec.sandbox_id, reader, wait_seconds=20).state == "exited"
    assert host.shell(spec, f"echo ping | nc -W1 -w5 {PUBLIC} 81") == "ping"


def test_a_deleted_file_that_is_still_open_loses_nothing(host):
    spec, server = start_counter(host, DELETED_FILE)
    host.shell(spec, "echo unflushed > note")
    if host.backend == "gvisor":
        with pytest.raises(
            HostError, match=r"python3 \(process \d+\) still uses the deleted file /workspace/tmp"
        ):
            host.client.pause_run(spec.id, PauseSpec())
    assert host.shell(spec, COUNT) == "2"
    cgroup = confirmed_cgroup(host, spec)

    pause = host.pause(spec, may_freeze=True)

    assert bool(pause.frozen_because) == (host.backend == "gvisor")
    assert read_file(host, spec, "note") == "unflushed\n"
    if pause.frozen_because:
        used = cgroup.cpu_seconds()
        host.restart()
        assert cgroup.cpu_seconds() - used < 0.005
    spec = host.resume(spec)
    assert host.shell(spec, f"{COUNT}; echo; cat /proc/$(pgrep -xn python3)/fd/3") == "3\nkept"
    eventually(lambda: host.output(spec, server).endswith("counted 3"))

    host.pause(spec, may_freeze=True)
    assert host.shell(host.resume(spec), COUNT) == "4"


@only_gvisor
@pytest.mark.parametrize("with_the_daemon", [False, True])
def test_a_frozen_machine_that_is_lost_starts_from_its_disk_and_says_so(host, with_the_daemon):
    spec, server = start_counter(host, DELETED_FILE)
    host.shell(spec, "echo unflushed > note")
    cgroup = confirmed_cgroup(host, spec)
    host.pause(spec, may_freeze=True)

    watchdog = Path(f"/proc/{host.watchdog_of(spec)}")

    if with_the_daemon:
        host.kill()
    cgroup.send_signal(9)
    eventually(lambda: not (watchdog / "cwd").exists())
    if with_the_daemon:
        host.start()
    spec = host.resume(spec, lost_because="frozen in its host's memory")

    assert host.shell(spec, "cat note") == "unflushed"
    assert host.client.command(spec.sandbox_id, server).state == "interrupted"
    assert not any(Path(folder).exists() for folder in cgroup.folders.values())


@pytest.mark.thorough_on_qemu
def test_memory_that_cannot_be_restored_costs_no_file(host):
    spec = host.boot()
    state = host.pool.sandboxes / str(spec.sandbox_id) / "memory/state"
    damage = {
        "processor has changed": lambda: edit_memory(host, spec, processor_features=["future"]),
        "runtime that the memory was saved with is missing": lambda: edit_memory(
            host, spec, runtime_id="gone"
        ),
        "Restoring it failed": lambda: [path.write_bytes(b"damaged") for path in state.iterdir()],
    }
    for count, (cause, do_damage) in enumerate(damage.items(), start=1):
        sleeper = host.begin(spec, "sleep 600")
        host.shell(spec, "echo -n x >> note")
        host.pause(spec)
        do_damage()

        spec = host.resume(spec, lost_because=cause)

        assert host.shell(spec, "cat note") == "x" * count
        assert host.client.command(spec.sandbox_id, sleeper).state == "interrupted"


@pytest.mark.thorough_on_qemu
def test_a_pause_that_is_interrupted_leaves_it_running(host):
    spec, _ = start_counter(host, "ballast = os.urandom(200 * 2**20)")
    state = host.pool.sandboxes / str(spec.sandbox_id) / "memory/state"

    with ThreadPoolExecutor(1) as thread:
        pausing = thread.submit(host.client.pause_run, spec.id, PauseSpec())
        while not any(state.glob("*")):
            assert not pausing.done()
        host.restart()
        assert pausing.exception().code == "host_unreachable"

    assert host.shell(spec, COUNT) == "2"
    assert not state.parent.exists()
    host.pause(spec)
    assert host.shell(host.resume(spec), COUNT) == "3"


@pytest.mark.thorough
@only_gvisor
def test_a_new_daemon_waits_for_a_long_save_that_the_old_one_began(host):
    spec, _ = start_counter(host, "ballast = os.urandom(200 * 2**20)")
    state = host.pool.sandboxes / str(spec.sandbox_id) / "memory/state"

    with (
        ThreadPoolExecutor(1) as thread,
        (host.directory.runs / str(spec.id) / "runsc.lock").open("w") as lock,
    ):
        pausing = thread.submit(host.client.pause_run, spec.id, PauseSpec())
        while not any(state.glob("*")):
            assert not pausing.done()
        host.kill()
        fcntl.flock(lock, fcntl.LOCK_EX)
        host.start()
        time.sleep(PING_SECONDS * MISSED_PINGS + 2)

    assert host.shell(spec, COUNT) == "2"


@pytest.mark.thorough_on_qemu
def test_a_resume_that_is_interrupted_leaves_it_paused(host):
    spec, server = start_counter(host, "ballast = os.urandom(200 * 2**20)")
    host.pause(spec)
    attempt = run_spec(spec.sandbox_id, memory_from="pause")

    with ThreadPoolExecutor(1) as thread:
        resuming = thread.submit(host.client.start_run, attempt)
        while not (host.directory.runs / str(attempt.id) / "machine.pid").exists():
            assert not resuming.done()
        host.restart()
    assert host.client.stop_run(attempt.id).seconds is None

    assert host.shell(host.resume(spec), COUNT) == "2"
    eventually(lambda: host.output(spec, server).endswith("counted 2"))


@pytest.mark.thorough_on_qemu
def test_a_full_pool_leaves_it_running(host):
    spec, _ = start_counter(host)
    host.shell(spec, "sync")

    with filled(host.pool) as is_full:
        if not is_full:
            pytest.skip("The pool is a plain folder of this machine's disk.")
        with pytest.raises(HostError, match=r"No space left|short of disk space"):
            host.client.pause_run(spec.id, PauseSpec())

    assert host.shell(spec, COUNT) == "2"


@only_gvisor
def test_an_idle_pause_is_declined_once_the_sandbox_is_in_use(host):
    spec, _ = start_counter(host)

    with pytest.raises(HostError, match="in use again"):
        host.client.pause_run(spec.id, PauseSpec(idle_seconds=60))

    assert report_of(host.client, spec).state == "running"


@pytest.mark.thorough_on_qemu
def test_drives_go_on_as_they_were_unless_another_machine_has_written_to_one(host):
    written, read = (
        MountSpec(drive_id=uuid.uuid4(), path=p, size_gib=5, may_create=True) for p in ("/a", "/b")
    )
    other = host.boot(mounts=[read])
    host.shell(other, "echo old > /b/note")
    spec = host.boot(mounts=[written, read.model_copy(update={"read_only": True})])
    appender = host.begin(
        spec, "exec 3> /a/log; echo one >&3; until [ -e go ]; do sleep 0.1; done; echo two >&3"
    )
    host.shell(spec, "until [ -s /a/log ]; do sleep 0.1; done")

    host.pause(spec)
    host.shell(other, "echo new > /b/note")
    spec = host.resume(spec)

    host.shell(spec, "touch go")
    assert host.client.command(spec.sandbox_id, appender, wait_seconds=30).exit_code == 0
    assert host.shell(spec, "cat /a/log /b/note").split() == ["one", "two", "old"]

    host.pause(spec)
    intruder = host.boot(mounts=[written])
    host.shell(intruder, "echo three >> /a/log")
    host.client.stop_run(intruder.id)
    spec = host.resume(spec, lost_because="drive has been written to")

    assert host.shell(spec, "cat /a/log /b/note").split() == ["one", "two", "three", "new"]


@only_gvisor
def test_giving_a_pause_up_ends_its_processes_and_keeps_its_files(host):
    for holding in ("", DELETED_FILE):
        spec, server = start_counter(host, holding)
        host.shell(spec, "echo kept > note")
        host.pause(spec, may_freeze=True)

        host.client.give_up_pause(spec.sandbox_id, spec.id)

        assert host.client.command(spec.sandbox_id, server).state == "interrupted"
        assert not any(host.directory.runs.glob(str(spec.id)))
        assert host.shell(host.boot(spec.sandbox_id), "cat note; pgrep python3 || true") == "kept"


@pytest.mark.thorough
def test_a_sandbox_whose_memory_is_nearly_full_is_saved(host):
    spec = host.boot()
    confirmed_cgroup(host, spec)
    host.begin(spec, counter("ballast = bytearray(b'x') * (1700 * 2**20)"))
    assert host.shell(spec, COUNT) == "1"

    assert host.pause(spec).memory_bytes > 1700 * 2**20

    assert host.shell(host.resume(spec), COUNT) == "2"
