"""Sandboxes that change, through the real CLI on every backend."""

import time

import pytest

from sandglass import Drive, Sandbox, Snapshot
from tests.support.clients import Typist
from tests.support.waiting import eventually


def gib_at(box, path):
    return int(box.exec(f"df --output=size --block-size=1M {path} | tail -1").stdout) / 1024


@pytest.mark.every_run
def test_a_resized_sandbox_keeps_its_files_and_its_service_comes_back(each_live, tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbf# Saved on Windows\r\nexport GREETING="hello there"\r\n')
    drive = Drive.get_or_create("data", size_gib=1, client=each_live.client)
    serve = "echo $GREETING > greeting; exec python3 -m http.server 8000"
    options = [
        "--size=1vcpu-2gb",
        "--disk=5",
        "--mount=/data=data",
        f"--env-file={tmp_path}/.env",
        "--on-start",
        serve,
    ]
    box = Sandbox.get(each_live.json("sandboxes", "create", *options)["id"], client=each_live.client)
    hashes = "sha256sum big /data/big"
    before = box.exec(f"head -c 5M /dev/urandom | tee big > /data/big; {hashes}").stdout

    each_live.json("drives", "grow", "data", "--size=200")
    changed = each_live.json(
        "sandboxes",
        "update",
        box.id,
        "--name=larger",
        "--size=2vcpu-8gb",
        "--disk=12",
        "--env=GREETING=again",
    )
    box.stop()
    box.start()

    assert changed["restart_needed"]
    assert box.exec(hashes).stdout == before
    assert box.exec("hostname").stdout == "larger\n"
    assert int(box.exec("grep MemTotal /proc/meminfo").stdout.split()[1]) > 7 * 2**20
    assert (gib_at(box, "/workspace"), gib_at(box, "/data")) == (
        pytest.approx(12, rel=0.08),
        pytest.approx(200, rel=0.08),
    )
    eventually(lambda: box.exec("curl -s localhost:8000/greeting").stdout == "again\n", seconds=90)
    assert [each.state for each in box.commands() if each.command == serve] == ["running", "interrupted"]

    box.stop()
    drive.refresh()
    # Growing must not make a drive dearer.
    assert drive.used_bytes < 60e6


def test_an_expiry_is_announced_in_a_terminal_and_leaves_a_snapshot(each_live):
    box = each_live.create("fleeting", ttl="20s", on_expiry="snapshot", disk_gib=5)
    each_live.json("sandboxes", "extend", box.id, "--by=4s")
    typist = Typist(each_live, box.id)
    typist.run(b"echo unsynced > notes")

    typist.read_until(b"its files are then saved as a snapshot")
    eventually(lambda: Sandbox.get(box.id, client=each_live.client).state == "expired", seconds=90)

    box.refresh()
    assert box.billed_seconds == 24
    assert [each.name for each in Snapshot.list(client=each_live.client)] == ["fleeting"]
    copy = each_live.create(snapshot="fleeting", disk_gib=8)
    assert (copy.download("notes"), gib_at(copy, "/workspace")) == (b"unsynced\n", pytest.approx(8, rel=0.08))


def test_a_busy_sandbox_is_not_idle_but_one_whose_service_only_waits_is(each_live):
    box = each_live.create(on_start="sleep 600")
    box.exec("setsid sh -c 'until [ -e done ]; do :; done' &> /dev/null &")
    box.update(idle_stop="5s")

    time.sleep(12)

    (listed,) = each_live.json("sandboxes", "list", "--mine", "--sort=-cpu")["sandboxes"]
    assert (listed["state"], listed["cpu_cores"] > 0.2, listed["memory_bytes"] > 10**6) == (
        "running",
        True,
        True,
    )
    box.exec("touch done")
    eventually(lambda: "idle" in Sandbox.get(box.id, client=each_live.client).reason, seconds=60)
