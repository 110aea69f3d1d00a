"""Measures mounting a read-only view of a drive, and starting from a snapshot."""

import os
from collections.abc import Iterator

from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import SIZE, RunningInstallation, running
from hypervisor.storage.copies import copy_file
from hypervisor.storage.disks import DISK_NAME
from sandglass import Drive, Sandbox

# Flask's own source and pinned test dependencies, from this machine's package index.
PROJECT = "flask==3.1.0"
INSTALL = f"""
set -e
python3 -m venv /opt/env
. /opt/env/bin/activate
pip download -q --no-deps --no-binary :all: {PROJECT}
tar xzf flask-*.tar.gz --strip-components=1
pip install -q -r requirements/tests.txt -e .
"""
READY = "/opt/env/bin/python -c 'import flask, pytest'"
TEST = "/opt/env/bin/python -m pytest -q tests/test_basic.py"


def drive_snapshots() -> Iterator[Comparison]:
    with running("gvisor") as live:
        large, small = _filled(live, "large", megabytes=5000), _filled(live, "small", megabytes=50)
        mounting = interleave(
            lambda: _mount_frozen(live, large), lambda: _mount_frozen(live, small), rounds=15
        )
        copying = interleave(lambda: _copy(live, large), lambda: _copy(live, small), rounds=15)

    yield Comparison("Create with a read-only view of 5 GB", "The same with 50 MB", 2, *mounting)
    yield Comparison("The host's copy of 5 GB alone, flushed", "The same with 50 MB", 2, *copying)


def warm_start() -> Iterator[Comparison]:
    with running("gvisor") as live:
        with Sandbox.create(size=SIZE, client=live.client) as source:
            run_or_exit(source, INSTALL)
            run_or_exit(source, TEST)
            source.save_snapshot("ready")
        samples = interleave(
            lambda: _until_ready(live, snapshot="ready"), lambda: _until_ready(live), rounds=3
        )
    yield Comparison(
        "Flask ready to test, from a snapshot", "Installing its dependencies in a new sandbox", 0.1, *samples
    )


def _filled(live: RunningInstallation, name: str, *, megabytes: int) -> Drive:
    drive = Drive.get_or_create(name, client=live.client)
    with Sandbox.create(size=SIZE, mounts={"/data": drive}, client=live.client) as box:
        run_or_exit(
            box,
            f"head -c 10MB /dev/urandom > seed; for n in $(seq {megabytes // 10}); do cp seed /data/$n; done",
        )
    drive.refresh()
    assert drive.used_bytes >= megabytes * 10**6
    return drive


def _mount_frozen(live: RunningInstallation, drive: Drive) -> float:
    boxes = []
    seconds = timed(
        lambda: boxes.append(
            Sandbox.create(size=SIZE, mounts={"/data": drive.snapshot()}, client=live.client)
        )
    )
    with boxes[0] as box:
        run_or_exit(box, "test -s /data/1")
    return seconds


def _copy(live: RunningInstallation, drive: Drive) -> float:
    pool = live.installation.host.pool
    target = pool.temporary / "benchmark"

    def copy() -> None:
        copy_file(pool.drives / drive.id / DISK_NAME, target)
        with target.open("rb") as file:
            os.fsync(file.fileno())

    seconds = timed(copy)
    target.unlink()
    os.sync()
    return seconds


def _until_ready(live: RunningInstallation, snapshot: str | None = None) -> float:
    boxes = []

    def prepare() -> None:
        boxes.append(box := Sandbox.create(size=SIZE, snapshot=snapshot, client=live.client))
        run_or_exit(box, READY if snapshot else f"{INSTALL}\n{READY}")

    seconds = timed(prepare)
    boxes[0].delete()
    return seconds


def run_or_exit(box: Sandbox, line: str) -> None:
    if (result := box.exec(line)).exit_code:
        raise SystemExit(f"{line}\nfailed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
