"""What happens when a guest, its watchdog or the daemon dies, on every backend."""

import contextlib
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.support.processes import command_line, descendants_of, parent_of
from hypervisor.client.host import HostUnreachable
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandSpec
from tests.support.host_daemon import report_of, run_spec, wait_for_end
from tests.support.processes import processes_using
from tests.support.waiting import at_once, eventually


def test_a_killed_machine_is_noticed_and_keeps_what_was_synced(host):
    spec = host.boot()
    host.shell(spec, "echo kept > note; sync")

    for pid in descendants_of(host.watchdog_of(spec))[:1]:
        os.kill(pid, signal.SIGKILL)

    assert wait_for_end(host.client, spec).cause == "crashed"
    assert host.shell(host.boot(spec.sandbox_id), "cat note") == "kept"


def test_a_machine_does_not_outlive_its_watchdog(host):
    spec = host.boot()

    os.kill(host.watchdog_of(spec), signal.SIGKILL)

    assert wait_for_end(host.client, spec).cause == "crashed"
    eventually(lambda: not processes_using(host.pool.sandboxes))


def test_machines_outlive_the_process_that_forked_their_watchdogs_and_more_can_start(host):
    spec = host.boot()
    spawner = parent_of(host.watchdog_of(spec))
    assert parent_of(spawner) == host.process.pid

    os.kill(spawner, signal.SIGKILL)
    eventually(lambda: not command_line(spawner))

    assert [host.shell(each, "echo alive") for each in (spec, host.boot())] == ["alive"] * 2


def test_a_new_daemon_adopts_machines_and_loses_no_output(host):
    spec = host.boot()
    command = host.begin(
        spec, "echo before; touch begun; sleep 0.5; seq 50000; until test -e go; do sleep 0.05; done; exit 7"
    )
    host.shell(spec, "until test -e begun; do sleep 0.05; done")

    host.restart()

    assert report_of(host.client, spec).state == "running"
    host.shell(spec, "touch go")
    assert host.client.command(spec.sandbox_id, command, wait_seconds=30).exit_code == 7
    assert host.output(spec, command).split() == ["before", *map(str, range(1, 50001))]


def test_a_daemon_killed_in_the_middle_of_a_start_leaks_nothing(host):
    spec = run_spec()
    with ThreadPoolExecutor() as pool:
        start = pool.submit(host.client.start_run, spec)
        while not (host.directory.runs / str(spec.id) / "orders").exists():
            assert not start.done()
        host.kill()
        with pytest.raises(HostUnreachable):
            start.result()

    host.start()

    assert wait_for_end(host.client, spec).seconds is None
    host.clear()


def test_a_start_whose_agent_never_answers_fails_and_is_not_counted(host):
    host.restart(SANDGLASS_BOOT_SECONDS="3")
    try:
        spec = run_spec()
        with ThreadPoolExecutor() as pool:
            start = pool.submit(host.client.start_run, spec)
            while not start.done():
                _freeze_machine(host, spec)
        report = start.result()
    finally:
        host.restart()

    assert (report.state, report.cause, report.seconds) == ("ended", "failed", None)
    assert "did not answer within 3 seconds" in report.detail
    host.clear()


def _freeze_machine(host, spec):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        first = int((host.directory.runs / str(spec.id) / "machine.pid").read_text())
        for pid in (first, *descendants_of(first)):
            os.kill(pid, signal.SIGSTOP)


@pytest.mark.thorough
def test_a_command_that_a_stalled_guest_begins_late_is_followed_to_its_end(host):
    spec = host.boot()
    command = CommandSpec(id=uuid.uuid4(), argv=["bash", "-c", "echo late; exit 7"])
    machine = descendants_of(host.watchdog_of(spec))

    for pid in machine:
        os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(HostError, match="did not answer"):
            host.client.start_command(spec.id, command)
    finally:
        for pid in machine:
            os.kill(pid, signal.SIGCONT)

    assert host.client.command(spec.sandbox_id, command.id, wait_seconds=30).exit_code == 7
    assert host.output(spec, command.id) == "late"


@pytest.mark.thorough
def test_eight_sandboxes_start_at_once_and_each_restarts_beside_its_siblings(host):
    specs = at_once(*[host.boot] * 8)

    for spec in specs:
        host.shell(spec, f"echo {spec.sandbox_id} > mine")
        host.client.stop_run(spec.id)
        assert host.shell(host.boot(spec.sandbox_id), "cat mine") == str(spec.sandbox_id)


def test_a_new_daemon_deletes_the_terminal_output_that_an_earlier_release_logged(host):
    spec = host.boot()
    (old := host.pool.sandboxes / str(spec.sandbox_id) / f"commands/private/{uuid.uuid4()}").mkdir(
        parents=True
    )
    (old / "0.log").write_text("secret")

    host.restart()

    assert not old.parent.exists()


@pytest.mark.thorough_on_qemu
def test_a_lease_is_renewed_even_if_that_cannot_be_recorded(host):
    spec = host.boot(lease_seconds=5)
    # Block the record's temporary file, so that saving fails as it would on a full disk.
    (host.directory.runs / str(spec.id) / f".run.json.{host.process.pid}").mkdir()

    host.client.renew_leases({spec.id: 600})

    assert host.shell(spec, "sleep 6; echo alive") == "alive"
    host.restart()
    assert host.shell(spec, "sleep 1; echo alive") == "alive"
