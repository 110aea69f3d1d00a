"""Stores an image, a build's cache, a registry's password and a disk on the image, or works with them again."""

import json
import sys

from sandglass import Client, Image, ImageJob, Sandbox

given, client = json.load(sys.stdin), Client(workspace="images")
dockerfile = f"FROM {given['base']}\nRUN head -c 99 /dev/urandom > /built\nENV WORD=kept"

if login := given.get("login"):
    client.add_registry(given["base"].partition("/")[0], **login)
    Image.build(dockerfile=dockerfile, name="own", size="1vcpu-2gb", client=client)
    box = Sandbox.create(name="own", size="1vcpu-2gb", image="own", persistent=True, client=client)
    box.exec("echo changed > /note; rm /bin/tac")
    box.stop()

(box := Sandbox.get("own", client=client)).start()
found = {
    "files": box.exec("echo $WORD; cat /note; ls /bin/tac; sha256sum /built").stdout,
    "digest": Image.get("own", client=client).digest,
    "rebuilt": Image.build(dockerfile=dockerfile, name="again", size="1vcpu-2gb", client=client).digest,
    "first_log": "".join(ImageJob.list(client=client)[-1].log()),
}
box.stop()
json.dump(found, sys.stdout)
