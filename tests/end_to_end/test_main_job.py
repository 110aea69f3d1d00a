"""The main job through the CLI, on every backend."""

import json
import stat
import time
from decimal import Decimal

import pytest

from tests.settings import PLAIN_ENVIRONMENT
from tests.support.waiting import eventually

pytestmark = pytest.mark.every_run


def test_a_file_survives_a_stop_and_the_charge_is_the_seconds_that_it_ran(each_live):
    live, before = each_live, each_live.json("billing", "balance")

    outer = -time.monotonic()
    created = live.json("sandboxes", "create", "--name", "code-check", "--size", "2vcpu-8gb")
    assert live.json("billing", "balance")["reserved"] == "0.054"
    assert live.exec("code-check", "printf 'hello sandbox\\n' > result.txt; sleep 2").returncode == 0
    assert live.json("sandboxes", "stop", "code-check")["state"] == "stopped"
    assert live.json("sandboxes", "start", "code-check")["state"] == "running"
    assert live.exec("code-check", "cat", "result.txt").stdout == b"hello sandbox\n"
    deleted = live.json("sandboxes", "delete", "code-check", "--yes")
    outer += time.monotonic()

    assert deleted["state"] == "deleted"
    assert 2 <= deleted["billed_seconds"] <= outer
    assert Decimal(deleted["cost"]) == deleted["billed_seconds"] * Decimal("0.00006")
    assert Decimal(before["available"]) - Decimal(live.json("billing", "balance")["available"]) == Decimal(
        deleted["cost"]
    )
    assert not (live.data / "host/sandboxes" / created["id"]).exists()


def test_a_guest_that_powers_off_is_noticed(each_live, box):
    each_live.exec(box, "poweroff")

    eventually(lambda: each_live.api.get(f"/sandboxes/{box}").json()["state"] == "stopped")
    assert "powered itself off" in each_live.json("sandboxes", "show", box)["reason"]


def test_a_sandbox_expires_with_its_files(each_live):
    created = each_live.json("sandboxes", "create", "--size", "1vcpu-2gb", "--ttl", "2s")

    eventually(lambda: each_live.api.get(f"/sandboxes/{created['id']}").json()["state"] == "expired")

    assert each_live.json("sandboxes", "show", created["id"])["billed_seconds"] == 2
    assert not (each_live.data / "host/sandboxes" / created["id"]).exists()


def test_the_printed_login_command_saves_a_private_login(live, tmp_path):
    environment = PLAIN_ENVIRONMENT | {"XDG_CONFIG_HOME": str(tmp_path)}
    assert f"sandglass login {live.url} --with-token < {live.data}/owner.env" in live.announcement
    assert b"not logged in" in live.cli("whoami", env=environment).stderr

    live.cli(
        "login", f"{live.url}/", "--with-token", input=(live.data / "owner.env").read_bytes(), env=environment
    )

    assert json.loads(live.cli("whoami", "--json", env=environment).stdout)["email"] == "owner@localhost"
    assert stat.S_IMODE((tmp_path / "sandglass/login.json").stat().st_mode) == 0o600
    assert live.cli("workspaces", "use", "MAIN", env=environment).returncode == 0
    assert (
        b"not logged in"
        in live.cli("whoami", env=environment | {"SANDGLASS_URL": "http://127.0.0.1:9"}).stderr
    )
    live.cli("logout", env=environment)
    assert live.cli("whoami", env=environment).returncode == 1


def test_with_json_an_error_goes_to_stdout(live):
    result = live.cli("sandboxes", "create", "--size", "huge", "--json")

    assert (result.returncode, result.stderr, json.loads(result.stdout)["code"]) == (1, b"", "invalid")


def test_deleting_without_a_terminal_needs_yes(live):
    name = live.json("sandboxes", "create", "--size", "1vcpu-2gb")["name"]

    assert b"--yes" in live.cli("sandboxes", "delete", name).stderr
    assert f"{name}  running" in live.cli("sandboxes", "list").stdout.decode()
    assert b"1vcpu-2gb (0.5" in live.cli("sandboxes", "show", name).stdout
