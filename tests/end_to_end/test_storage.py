"""Drives and snapshots through the CLI and the SDK, on every backend."""

import json
import signal
from decimal import Decimal

import pytest

from sandglass import Drive, Sandbox, errors
from tests.support.waiting import at_once, eventually


def create(live, *options):
    return live.json("sandboxes", "create", "--size=1vcpu-2gb", *options)["name"]


def test_a_drive_from_its_creation_to_its_deletion(each_live):
    live = each_live
    assert (
        live.json("drives", "create", "cache", "--size=2G")["id"]
        == live.json("drives", "create", "cache")["id"]
    )

    def error_code(*options):
        return json.loads(live.cli("sandboxes", "create", "--json", *options).stdout)["code"]

    assert error_code("--mount=/data=cache:snapshot") == "drive_not_initialized"
    assert error_code("--mount=/data=cache", "--region=eu") == "drive_region_mismatch"

    writer = create(live, "--mount=/data=cache")
    live.exec(writer, "echo first > /data/note; head -c 50MB /dev/zero > /data/big")
    old = create(live, "--mount=/data=cache:snapshot")
    live.exec(writer, "echo second > /data/note")
    assert b"is attached to" in live.cli("drives", "delete", "cache", "--yes").stderr
    live.json("sandboxes", "delete", writer, "--yes")
    new = create(live, "--mount=/workspace/in=cache:snapshot")

    assert (live.exec(old, "cat /data/note").stdout, live.exec(new, "cat in/note").stdout) == (
        b"first\n",
        b"second\n",
    )
    drive = live.json("drives", "show", "cache")
    assert (drive["used_bytes"], Decimal(drive["cost"])) == (
        pytest.approx(50e6, rel=0.1),
        pytest.approx(Decimal("0.0002"), rel=Decimal("0.05")),
    )

    for name in (old, new):
        live.json("sandboxes", "stop", name)
    told = live.cli("drives", "delete", "cache", "--yes").stdout.decode()
    assert f"{', '.join(sorted([old, new]))} will start without it" in told
    assert not (live.data / "host/pool/drives" / drive["id"]).exists()


def test_of_eight_writers_at_once_exactly_one_wins(each_live):
    drive = Drive.get_or_create("contested", client=each_live.client)

    def attempt():
        try:
            return Sandbox.create(client=each_live.client, size="1vcpu-2gb", mounts={"/data": drive}).name
        except errors.DriveInUse as error:
            return error

    outcomes = at_once(*[attempt] * 8)

    (winner,) = (outcome for outcome in outcomes if isinstance(outcome, str))
    assert all(winner in str(outcome) for outcome in outcomes)


@pytest.mark.thorough
def test_the_cli_waits_its_turn_gives_up_or_leaves_the_queue(live):
    drive = Drive.get_or_create("queued", client=live.client)
    holder = create(live, "--mount=/data=queued")
    argv = ["sandboxes", "create", "--size=1vcpu-2gb", "--mount=/data=queued", "--json"]

    def waiting():
        drive.refresh()
        return drive.waiting

    assert json.loads(live.cli(*argv, "--wait=1s").stdout)["code"] == "drive_in_use"
    with live.spawn(*argv, "--wait=10m") as interrupted:
        eventually(waiting)
        # Until it has the answer, it does not know what to take out of the queue.
        live.exec(holder, "true")
        interrupted.send_signal(signal.SIGINT)
    assert not waiting()

    with live.spawn(*argv, "--wait=10m") as patient:
        eventually(waiting)
        live.json("sandboxes", "stop", holder)
        assert json.loads(patient.stdout.read())["state"] == "running"


def test_a_snapshot_makes_a_persistent_sandbox_with_what_was_installed(each_live):
    live = each_live
    source = create(live, "--env=SECRET=1")
    live.exec(
        source,
        "sleep 1; printf '#!/bin/sh\\necho installed' > /usr/local/bin/tool; chmod +x /usr/local/bin/tool",
    )
    live.json("sandboxes", "snapshot", source, "--name=ready")
    live.json("sandboxes", "delete", source, "--yes")

    copy = live.json("sandboxes", "create", "--from=ready", "--persistent")

    assert live.exec(copy["name"], 'tool; echo "[$SECRET]"').stdout == b"installed\n[]\n"
    assert live.json("sandboxes", "stop", copy["name"])["billed_seconds"] == 3600
    (snapshot,) = live.json("snapshots", "list")["snapshots"]
    assert snapshot["setup_seconds"] > 1
    assert snapshot["start_seconds"] > 0
