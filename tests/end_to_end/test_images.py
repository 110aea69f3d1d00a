"""Images from a real registry and from archives, in real sandboxes."""

import contextlib
import gzip
import io
import json
import re
import socket
import subprocess

import httpx
import pytest

from sandglass import Image, ImageJob, Sandbox, errors
from tests.support.clients import Ssh, Typist
from tests.support.images import PEOPLE, OciImage, bomb, busybox, debian_layer, folder, symlink
from tests.support.registry import PASSWORD, USERNAME
from tests.support.waiting import eventually

APP = {"User": "app", "WorkingDir": "/srv/app", "Env": ["PATH=/bin", "GREETING=two words"]}


def app_image():
    return busybox(PEOPLE | {"srv/app": folder(uid=1001), "home/app": folder(uid=1001)}, **APP)


def wait_until_nothing_is_kept(live):
    def kept():
        # Another test may have left an upload open, which lasts for an hour.
        folders = [live.data / "portal/files/images" / name for name in ("blobs", "temporary/jobs")]
        blobs = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
        return [
            *blobs,
            *(live.data / "host/pool/images").iterdir(),
            *(live.data / "host/pool/drafts").iterdir(),
        ]

    with contextlib.suppress(AssertionError):
        # A host that still needed an image is asked again after 30 seconds.
        eventually(lambda: not kept(), seconds=60)
    assert (kept(), Image.list(client=live.client)) == ([], [])


@pytest.mark.parametrize("make", [busybox, pytest.param(lambda: OciImage(debian_layer()), id="debian")])
def test_a_private_image_is_pulled_run_stopped_snapshotted_and_started_again(each_live, registry, make):
    live, reference = each_live, registry.push("team/base:1", make())
    refused = live.cli("images", "pull", reference)
    assert refused.returncode != 0
    assert b"wants a password" in refused.stderr

    added = live.cli("registries", "add", registry.host, "-u", USERNAME, input=f"{PASSWORD}\n".encode())
    assert added.returncode == 0, added
    image = live.json("images", "pull", reference)
    assert (image["name"], image["origin"]) == ("base-1", reference)
    manifest = registry.api.head(
        "/team/base/manifests/1", headers={"Accept": "*/*, application/vnd.oci.image.manifest.v1+json"}
    )
    assert image["digest"] == manifest.headers["Docker-Content-Digest"]

    box = live.json("sandboxes", "create", "--size=1vcpu-2gb", "--image=base-1")["name"]
    changes = "echo kept > /note; rm /bin/tac; ! command -v python3"
    assert live.exec(box, changes).returncode == 0
    live.json("sandboxes", "stop", box)
    Sandbox.get(box, client=live.client).save_snapshot("changed")
    live.json("sandboxes", "start", box)
    copy = live.create(snapshot="changed")
    copy.pause()
    copy.resume()
    assert copy.resumed

    for name in (box, copy.name):
        assert live.exec(name, "cat /note; [ ! -e /bin/tac ] && [ -e /bin/cat ]").stdout == b"kept\n"
    assert live.create(image="base-1").exec("[ ! -e /note ] && [ -e /bin/tac ]").exit_code == 0


def test_commands_terminals_files_sftp_and_ports_need_no_libc(each_live, tmp_path):
    live = each_live
    Image.load(write(tmp_path / "app.tar", app_image().archive()), name="app", client=live.client)
    box = live.create(image="app")

    assert box.exec('echo "$(id -un) $PWD $HOME $GREETING"').stdout == "app /srv/app /home/app two words\n"
    assert box.exec("sudo id -un").stdout == "root\n"
    assert box.exec(["id", "-un"], user="root").stdout == "root\n"

    typist = Typist(live, box.name)
    assert b"app:/srv/app:/dev/pts/" in typist.run(b'echo "$(id -un):$PWD:$(tty)"')
    typist.close()

    box.upload("index.html", b"served\n")
    assert box.exec("stat -c %U /srv/app/index.html").stdout == "app\n"
    assert live.cli("sandboxes", "cp", f"{box.name}:.", tmp_path).returncode == 0
    assert (tmp_path / "app/index.html").read_text() == "served\n"

    ssh = Ssh(live, tmp_path)
    live.json("ssh-keys", "add", f"{ssh.key}.pub")
    batch = f"put {tmp_path}/app.tar sent\nget index.html {tmp_path}/got\n"
    assert ssh.run("sftp", "-b-", f"{box.name}.sandglass", input=batch.encode()).returncode == 0
    assert (tmp_path / "got").read_text() == "served\n"
    assert ssh.run("ssh", f"{box.name}.sandglass", "stat -c %U sent").stdout == b"app\n"

    assert box.exec("httpd -p 127.0.0.1:8000").exit_code == 0
    with live.spawn("sandboxes", "forward", box.name, "0:8000") as cli:
        try:
            port = int(re.search(rb":(\d+) forwards", cli.stderr.readline())[1])
            assert httpx.get(f"http://127.0.0.1:{port}", trust_env=False).text == "served\n"
        finally:
            cli.terminate()


def write(path, content):
    path.write_bytes(content)
    return path


def test_a_moved_tag_or_a_deleted_image_never_changes_a_sandbox(live, registry):
    registry.add_to(live.client)
    arm = busybox({"version": "arm"}, architecture="arm64")
    reference = registry.push_index("moving:latest", arm, busybox({"version": "one"}))
    old = live.create(image=reference)
    old.stop()

    registry.push("moving:latest", busybox({"version": "two"}))
    assert live.create(image=reference).download("/version") == b"one"
    Image.pull(reference, client=live.client)
    assert live.create(image=reference).download("/version") == b"two"
    Image.get("moving", client=live.client).delete()

    assert [image.deleted for image in Image.list(client=live.client)] == [True, True]
    assert old.download("/version") == b"one"
    old.start()
    assert old.exec("cat /version").stdout == "one"

    for box in Sandbox.list(client=live.client):
        box.delete()
    wait_until_nothing_is_kept(live)


@pytest.mark.parametrize("kind", ["docker-archive", "oci-archive"])
def test_the_archives_of_other_tools_are_imported(live, tmp_path, kind):
    write(
        tmp_path / "source.tar",
        busybox({"gone": "x", "note": "one"}, {".wh.gone": "", "note": "two"}).archive(),
    )
    copying = ["skopeo", "--insecure-policy", "copy", "oci-archive:source.tar", f"{kind}:saved.tar:app:1"]
    subprocess.run(copying, cwd=tmp_path, check=True, capture_output=True)

    packed = gzip.compress((tmp_path / "saved.tar").read_bytes(), 1)
    result = live.cli("images", "import", "-", "--name=saved", input=packed)

    assert result.returncode == 0, result
    assert live.create(image="saved").exec("cat /note; ls /gone").stdout == "two"


def with_wrong_digest(registry):
    image = busybox({"note": "as it was signed"})
    reference = registry.push("tampered:1", image)
    path = registry.blob_file(image.layers[-1].digest)
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    return reference


BAD_IMAGES = {
    "outside the image's root": lambda r: r.push("escaping:1", busybox({"../../escaped": "x"})),
    "leads outside the image": lambda r: r.push(
        "linking:1", busybox({"out": symlink("/var/tmp")}, {"out/escaped": "x"})
    ),
    "decompression bomb": lambda r: r.push("bomb:1", bomb()),
    "wrong digest": with_wrong_digest,
    "is for linux/arm64, and": lambda r: r.push_index("arm:1", busybox(architecture="arm64")),
    "for linux/arm64": lambda r: r.push("arm:2", busybox(architecture="arm64")),
    "no such image": lambda r: f"{r.host}/absent:1",
}


def test_bad_images_get_clear_errors_and_leave_nothing(each_live, registry):
    live = each_live
    registry.add_to(live.client)

    for words, push in BAD_IMAGES.items():
        result = live.cli("images", "pull", push(registry))
        assert result.returncode != 0
        assert words in result.stderr.decode().strip().splitlines()[-1]
    with pytest.raises(errors.SandglassError, match="wrong digest"):
        live.create(image=f"{registry.host}/tampered:1")

    wait_until_nothing_is_kept(live)


@pytest.mark.thorough
def test_a_registry_that_hangs_is_given_up(each_live):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = each_live.cli("images", "pull", f"127.0.0.1:{silent.getsockname()[1]}/app:1")

    assert result.returncode != 0
    assert b"did not answer in time" in result.stderr.splitlines()[-1]
    wait_until_nothing_is_kept(each_live)


def test_another_workspace_can_neither_use_nor_detect_a_private_image(each_live, registry):
    live, image = each_live, busybox({"secret": "ours"})
    registry.add_to(live.client)
    ours = Image.pull(reference := registry.push("team/private:1", image), client=live.client)
    job = ImageJob.list(client=live.client)[0]
    other = live.new_workspace(f"rival-{ours.id[:8]}")

    def refusal(attempt, *arguments, **options):
        with pytest.raises(errors.SandglassError) as raised:
            attempt(*arguments, client=other, **options)
        return type(raised.value), str(raised.value)

    def hidden(attempt, real, fake):
        kind, words = attempt(real)
        assert (kind, words.replace(real, fake)) == attempt(fake)

    fake_digest, fake_id = f"{ours.digest[:-8]}00000000", f"{ours.id[:-8]}00000000"
    by_digest = f"{registry.host}/team/private@"
    for real, fake in ((ours.name, "private-2"), (ours.id, fake_id), (ours.digest, fake_digest)):
        hidden(lambda name: refusal(Image.get, name), real, fake)
        hidden(lambda name: refusal(Sandbox.create, image=name), real, fake)
    hidden(lambda name: refusal(ImageJob.get, name), job.id, fake_id)
    hidden(lambda name: refusal(Image.pull, name), reference, reference[:-1] + "2")
    hidden(lambda name: refusal(Image.pull, name), by_digest + ours.digest, by_digest + fake_digest)

    # An archive that only names our layers does not get them.
    manifest = json.loads(image.manifest)
    for layer in manifest["layers"]:
        del image.blobs[layer["digest"]]
    assert "lacks" in refusal(Image.load, io.BytesIO(image.archive()), name="stolen")[1]
    assert (Image.list(client=other), other.registries()) == ([], [])
