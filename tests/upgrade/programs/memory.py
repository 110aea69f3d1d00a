"""Stores a paused sandbox and a snapshot with memory, or looks for their process and leaves them as they were."""

import json
import sys

from sandglass import Client, Sandbox

given, client = json.load(sys.stdin), Client(workspace="memory")

if given.get("fill"):
    box = Sandbox.create(name="asleep", size="1vcpu-2gb", client=client)
    box.exec("exec sleep 987654", background=True)
    box.exec("until pgrep -x sleep; do :; done")
    box.save_snapshot("awake", memory=True)
    box.pause()

(box := Sandbox.get("asleep", client=client)).resume()
with Sandbox.create(snapshot="awake", client=client) as copy:
    found = [each.exec("pgrep -ax sleep").stdout for each in (box, copy)]
box.pause()
json.dump(found, sys.stdout)
