"""Backups, logs and metrics."""

import io
import json
import subprocess

import httpx
from prometheus_client.parser import text_string_to_metric_families

from sandglass import Client, Drive, Image, Sandbox
from tests.support.images import busybox
from tests.support.live import Live
from tests.support.waiting import eventually


def test_a_backup_restored_into_an_empty_directory_has_the_money_and_the_files(live, tmp_path):
    client = live.new_workspace("backed-up")
    options = {
        "client": client,
        "size": "1vcpu-2gb",
        "mounts": {"/data": Drive.get_or_create("kept", client=client)},
    }
    box = Sandbox.create(**options, name="keeper", persistent=True, env={"WORD": "sealed"})
    digest = box.exec("head -c 3M /dev/urandom | tee /data/random | sha256sum; echo one > /etc/note").stdout[
        :64
    ]
    box.save_snapshot("saved")
    box.exec("echo two > /etc/note")
    Image.load(io.BytesIO(busybox({"base": "image"}).archive()), name="own", client=client)
    own = Sandbox.create(client=client, size="1vcpu-2gb", name="own", image="own")
    own.exec("echo changed >> /base")
    own.stop()
    made = subprocess.run(["age-keygen", "-o", key := tmp_path / "a key"], capture_output=True, text=True)
    live.manage("backup", str(tmp_path / "backup"), "--no-images", f"--encrypt-to={made.stderr.split()[-1]}")
    before = client.balance()
    box.delete()

    readable = {file.name for file in (tmp_path / "backup").iterdir() if not is_encrypted(file)}
    assert readable == {"backup.json", "recipients.txt"}

    copy = Live(live.backend)
    again = [copy.programs / "sandglass-server", "restore", tmp_path / "backup", f"--data={copy.data}"]
    assert "is encrypted" in subprocess.run(again, capture_output=True, text=True).stderr
    copy.manage("restore", str(tmp_path / "backup"), f"--identity={key}")
    assert "is not empty" in subprocess.run(again, capture_output=True, text=True).stderr
    with copy:
        restored = Client(copy.url, live.token, "backed-up")
        after, box = restored.balance(), Sandbox.get("keeper", client=restored)
        box.start()

        # The hour that the sandbox had begun was reserved before, and is charged now.
        assert (after.available, after.reserved) == (before.available, 0)
        assert (
            box.exec("sha256sum < /data/random; cat /etc/note; echo $WORD").stdout
            == f"{digest}  -\ntwo\nsealed\n"
        )
        assert Sandbox.create(client=restored, snapshot="saved").download("/etc/note") == b"one\n"
        assert box.commands()[-1].wait().stdout[:64] == digest
        (own := Sandbox.get("own", client=restored)).start()
        assert own.exec("cat /base").stdout == "imagechanged\n"
        copy.manage("verify-ledger")
        assert "is on standby" in copy.announcement


def is_encrypted(path):
    with path.open("rb") as file:
        return file.readline(100) == b"age-encryption.org/v1\n"


def test_a_request_is_logged_under_its_id_and_without_its_path(live):
    response = live.api.get("/sandboxes/not-for-the-log")

    def logged():
        lines = (live.data / "logs/portal.log").read_text().splitlines()
        return [json.loads(line) for line in lines if response.headers["X-Request-ID"] in line]

    (line,) = eventually(logged)
    assert (line["message"], line["status"], line["workspace"]) == (
        "GET /api/v1/sandboxes/<sandbox>",
        404,
        "main",
    )


def test_metrics_need_their_token(live):
    Sandbox.create(client=live.client, size="1vcpu-2gb")

    refused, answer = (
        httpx.get(f"{live.url}/metrics", headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        for token in (live.token, "for-prometheus")
    )

    families = {family.name: family.samples for family in text_string_to_metric_families(answer.text)}
    assert refused.status_code == 401
    assert [(each.labels, each.value) for each in families["sandglass_host_runs"]] == [({"host": "local"}, 1)]
    assert families["sandglass_request_seconds"]
