"""`up` starts everything, explains what stops it, and leaves nothing behind."""

import os
import signal
import socket
import stat
import subprocess

import httpx
import pytest
from django.db import connection

from benchmarks.support.processes import children_of, command_line, descendants_of
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.host_daemon import BACKENDS
from tests.support.live import PROGRAMS, Live
from tests.support.processes import processes_using, status
from tests.support.waiting import eventually


def refusal_of(*arguments):
    result = subprocess.run(
        [PROGRAMS / "sandglass-server", *arguments],
        env=PLAIN_ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_only_the_host_daemon_is_root(live):
    as_root = [pid for pid in (live.process.pid, *children_of(live.process.pid)) if status(pid, "Uid") == "0"]

    assert ["-m hypervisor" in command_line(pid) for pid in as_root] == [True]
    assert stat.S_IMODE((live.data / "owner.env").stat().st_mode) == 0o600
    assert httpx.get(f"{live.url}/healthz", trust_env=False).status_code == 200


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal_of("up", f"--data={tmp_path}", f"--port={port}")


def test_a_data_directory_has_one_up_at_a_time(live):
    assert f"already running from {live.data}, at {live.url}" in refusal_of(
        "up", f"--data={live.data}", "--port=0"
    )


def test_a_folder_with_other_things_in_it_is_left_alone(tmp_path):
    (tmp_path / "logs").mkdir()

    assert "Choose an empty folder" in refusal_of("up", f"--data={tmp_path}")
    assert (tmp_path / "logs").stat().st_uid == os.geteuid()


def test_a_path_too_long_for_sockets_is_explained(tmp_path):
    assert "at most 88 bytes" in refusal_of("up", f"--data={tmp_path}/{'x' * 90}")


def test_a_command_says_when_there_is_no_database(tmp_path):
    assert "Is Sandglass running?" in refusal_of("sign-in-link", "a@example.com", f"--data={tmp_path}")


def test_a_command_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "billing.py").write_text("print('Someone else wrote this.'); raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)

    assert "Is Sandglass running?" in refusal_of("verify-ledger", f"--data={tmp_path}")


def test_ssh_can_be_offered_on_another_address_than_the_portal(tmp_path):
    with socket.create_server(("127.0.0.2", 0)) as taken:
        port = taken.getsockname()[1]
        options = ["--port=0", "--ssh-bind=127.0.0.2", f"--ssh-port={port}"]
        assert f"Port {port} is in use" in refusal_of("up", f"--data={tmp_path}", *options)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.thorough
def test_a_restart_keeps_processes_and_a_killed_up_is_recovered(backend):
    with Live(backend) as live:
        live.json("sandboxes", "create", "--name", "kept", "--size", "1vcpu-2gb")
        live.exec("kept", "echo unsynced > note; sleep 300 &")
        family, token = descendants_of(live.process.pid), live.token

        assert live.stop(signal.SIGINT) == 0
        assert not processes_using(live.folder)
        assert not [pid for pid in family if command_line(pid)]

        live.start()
        eventually(lambda: live.json("sandboxes", "show", "kept")["state"] == "running")
        assert live.token == token

        services = children_of(live.process.pid)
        live.stop(signal.SIGKILL)
        eventually(lambda: not [pid for pid in services if command_line(pid)])
        live.start()
        assert live.exec("kept", "cat note; pgrep -cx sleep").stdout == b"unsynced\n1\n"
        assert "A guest boots" in live.manage("doctor")


@pytest.mark.thorough
def test_external_servers_replace_the_private_ones(database, settings):
    with connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE external")
    url = settings.INSTALLATION.private_database_url.replace("/sandglass?", "/external?")

    with Live(BACKENDS[-1], DATABASE_URL=url, REDIS_URL=f"{settings.REDIS_URL}") as live:
        assert live.json("whoami")["workspace"] == "main"
        assert not [*(live.data / "run").iterdir(), *(live.data / "postgres").iterdir()]
