"""Stores one of each thing through the SDK, and prints the secrets that are shown only once."""

import json
import sys
from pathlib import Path

from sandglass import Client, Drive, Sandbox, Task

given, client = json.load(sys.stdin), Client()
client.add_ssh_key(given["ssh_key"])
client.add_repository(given["repo"], token=given["repo_token"], writable=True)
client.set_budget("123.45")
client.invite("invited@example.com", role="finance")

kept = Sandbox.create(
    name="kept",
    size="1vcpu-2gb",
    persistent=True,
    env={"WORD": given["variable"]},
    labels={"team": "web"},
    allow=["example.com"],
    mounts={"/data": Drive.get_or_create("cache", size_gib=2)},
)
kept.upload("/workspace/random.bin", Path(given["file"]).read_bytes())
kept.exec(
    "cp random.bin /data/copy.bin; echo one > /etc/note; mkdir tree; printf x > 'tree/naïve name';"
    "chmod 750 tree/*; chown sandbox tree/*; ln -s ../random.bin tree/link"
)
kept.exec("cat random.bin; echo warned >&2; exit 3", background=True).wait()
kept.save_snapshot("saved")
kept.exec("echo two > /etc/note")
kept.stop()

Sandbox.create(name="deleted", size="1vcpu-2gb").delete()
Task.create(given["repo"], "echo mending; sed -i s/-/+/ calc.py", name="mend", size="1vcpu-2gb").wait()

webhook = client.add_webhook(given["webhook_url"], events=["sandbox.running"])
client.test_webhook(webhook.id)
reader, revoked = client.create_token("reader", scope="read-only"), client.create_token("revoked")
client.revoke_token(revoked.id)
json.dump({"webhook": webhook.secret, "reader": reader.token, "revoked": revoked.token}, sys.stdout)
