"""Two hosts in their own network namespaces, behind two portals."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import psycopg
import pytest

from hypervisor.client.host import HostClient, HostError
from hypervisor.protocol.messages import VERSION, VERSION_HEADER
from portal.installation import Installation
from sandglass import Client, Drive, Image, Sandbox, errors
from tests.faults.harness import SETTINGS, withstand
from tests.faults.injection import KINDS, SERVICES
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.fleet import fleet
from tests.support.host_daemon import BACKENDS
from tests.support.images import busybox
from tests.support.live import Live
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def two():
    east, west = {"SANDGLASS_REGION": "east"}, {"SANDGLASS_REGION": "west", "days_ahead": 3}
    with fleet((BACKENDS[-1], east), (BACKENDS[-1], west), **SETTINGS) as made:
        yield made


def create(live, **options):
    return Sandbox.create(client=live.client, size="1vcpu-2gb", **options)


@pytest.mark.thorough
def test_an_image_reaches_whichever_host_needs_it(two):
    live, _ = two
    image = Image.load(io.BytesIO(busybox({"note": "ours"}).archive()), name="own", client=live.client)

    for region in ("east", "west"):
        with create(live, image="own", region=region) as box:
            assert (box.region, box.exec("cat /note").stdout) == (region, "ours")

    image.delete()
    eventually(lambda: live.query("SELECT count(*) FROM sandboxes_hostimage") == [(0,)])


@pytest.mark.thorough
def test_placement_a_second_portal_a_partition_and_draining(two):
    live, (_, west) = two
    drive = Drive.get_or_create("cache", region="west", client=live.client)
    began = time.monotonic()
    writer, other = create(live, mounts={"/data": drive}), create(live)
    assert (writer.region, other.region) == ("west", "east")
    with pytest.raises(errors.NoCapacity):
        create(live, isolation="emulated-microvm")

    assert json.loads(west.installation.logs.joinpath("host.log").read_text().splitlines()[0])["time"] > (
        f"{datetime.now(UTC) + timedelta(days=2):%Y-%m-%d}"
    )

    first = Installation(live.data)
    live.folder.chmod(0o711)
    shared = {"DATABASE_URL": first.private_database_url, "REDIS_URL": first.private_redis_url}
    with Live(
        None, options=["--no-host"], SANDGLASS_SECRET_KEY=first.remembered("secret_key"), **shared
    ) as second:
        box = Sandbox.get(writer.id, client=Client(second.url, live.token))
        assert "42" in box.terminal(stdin="echo $((6 * 7)) | tee /data/note; exit\n").wait().stdout

    with west.cut_off():
        writer.stop()
        assert writer.state == "stopping"
        eventually(lambda: writer.refresh() or writer.unreachable, seconds=60)
        assert other.exec("true").exit_code == 0
        with pytest.raises(errors.NoCapacity):
            create(live, region="west")
        with pytest.raises((errors.DriveInUse, errors.NoCapacity)):
            create(live, mounts={"/data": drive})
        until_the_request = writer.billed_seconds

    eventually(lambda: writer.refresh() or writer.state == "stopped", seconds=60)
    assert writer.billed_seconds == until_the_request <= time.monotonic() - began
    assert create(live, mounts={"/data": drive}).exec("cat /data/note").stdout == "42\n"

    live.manage("drain-host", "host-0", "--stop")
    eventually(lambda: other.refresh() or other.state == "stopped")
    assert create(live).region == "west"
    with pytest.raises(errors.NoCapacity, match="host-0, which is draining"):
        other.start()
    live.manage("drain-host", "host-0", "--undo")
    other.start()
    live.reset()


def test_the_harness_is_a_program_of_its_own():
    argv = [sys.executable, "-m", "tests.faults.harness", "--help"]

    assert "--faults" in subprocess.check_output(argv, env=PLAIN_ENVIRONMENT, text=True)


def test_one_fault_of_each_kind_breaks_no_promise(two):
    injected, interrupted, steps, _ = withstand(*two, faults=len(KINDS), seed=1)

    assert len(injected) >= len(KINDS) - 2
    # A fault is skipped while its service is down. That must not hide a fault whose victim is never found.
    assert all(two[0].service(words) for words in SERVICES.values())
    assert steps["write"]
    assert interrupted


def test_a_snapshot_during_which_postgresql_is_killed_is_undone(two):
    live, (east, _) = two
    box, postgres = create(live, region="east"), live.service(SERVICES["PostgreSQL"])

    def save():
        return live.api.post(f"/sandboxes/{box.id}/snapshots", json={"name": "ready"})

    # The request stops at its audit row, which it writes once its host has made the copy.
    blocker = psycopg.connect(Installation(live.data).private_database_url)
    with ThreadPoolExecutor() as pool, contextlib.closing(blocker):
        blocker.execute("LOCK TABLE workspaces_auditevent IN SHARE MODE")
        answer = pool.submit(save)
        eventually(lambda: live.query("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert any(east.installation.host.pool.snapshots.iterdir())
        os.kill(postgres, signal.SIGKILL)
        assert answer.result().json()["code"] == "unavailable"

    eventually(lambda: not any(east.installation.host.pool.snapshots.iterdir()), seconds=90)
    assert save().status_code == 201
    live.reset()


def test_a_token_works_once_and_a_secret_until_it_is_revoked(two):
    live, (east, _) = two
    certificate = (east.installation.host.path / "tls.pem").read_text().partition("END PRIVATE KEY-----\n")[2]
    address, box = f"https://{east.address}:7443", create(live, region="east")

    argv = [*east.argv(*east.invitation), f"--data={live.folder}/again", "--port=7444"]
    assert "wrong, used or over a day old" in subprocess.run(argv, capture_output=True, text=True).stderr
    with pytest.raises(HostError, match="does not accept that secret"):
        HostClient(address, certificate=certificate, secret="guessed").report()
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(east.installation.host.socket))) as newer:
        answer = newer.get("http://host/report", headers={VERSION_HEADER: str(VERSION + 1)})
        assert f"the portal {VERSION + 1}" in answer.text

    assert live.manage("revoke-host", "host-0") == "host-0 is revoked.\n"
    assert not (east.installation.host.path / "membership.json").exists()
    with pytest.raises(errors.NoCapacity, match="revoked"):
        box.start()
    box.delete()
