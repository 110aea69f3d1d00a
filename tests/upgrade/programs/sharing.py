"""Stores secrets and a shared preview, or reads them and leaves them as they were."""

import json
import sys

from sandglass import Client, Sandbox

given, client, found = json.load(sys.stdin), Client(workspace="sharing"), {}

if given.get("fill"):
    client.set_secret("BOUND", "only for its host", hosts=["api.example.com"])
    client.set_secret("PLAIN", "in the guest", attachable_by=["developers"])
    box = Sandbox.create(name="shared", size="1vcpu-2gb", secrets=["BOUND", "PLAIN"], client=client)
    found["link"] = box.expose(3000, expires="1h").url

(box := Sandbox.get("shared", client=client)).start()
found |= {
    "guest": box.exec("echo $BOUND; echo $PLAIN | rev; tail -12 $SSL_CERT_FILE").stdout,
    "secrets": [(each.name, each.hosts, each.attachable_by) for each in client.secrets()],
    "previews": [(each.url, each.raw["links"]) for each in box.ports()],
}
box.stop()
json.dump(found, sys.stdout)
