"""Dev containers from a real Gitea, with Features from a real registry."""

import gzip
import io
import json
import os
import ssl
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sandglass import Image, ImageJob, Sandbox, errors
from tests.support.external_servers import sign_own_certificate
from tests.support.images import PEOPLE, busybox, feature, folder, tar_of
from tests.support.live import Live
from tests.support.waiting import eventually

CONFIGURATION = """\ufeff// For the team.
{
    "name": "calc",
    "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"BASE": "$BASE"}},
    "features": {
        "$FEATURE": {"greeting": "hello"}, /* It installs after the next one. */
        "./local": {},
    },
    "containerEnv": {"PROJECT": "${localWorkspaceFolderBasename}"},
    "remoteEnv": {"PATH": "${containerEnv:PATH}:/extra", "EDITOR": "${localEnv:EDITOR:vi}"},
    "remoteUser": "app",
    "onCreateCommand": ["sh", "-c", "echo onCreate >> ~/order"],
    "postCreateCommand": {"one": "cat calc.py > ~/seen", "two": "echo postCreate >> ~/order"},
    "postStartCommand": "echo postStart >> ~/order",
    "forwardPorts": [8000, "db:5432"],
    "runArgs": ["--privileged"],
}
"""
GREETER = {
    "id": "greeter",
    "options": {"greeting": {"default": "hi"}, "loud-ness": {"default": False}},
    "containerEnv": {"PATH": "/opt/greeter:${PATH}"},
    "installsAfter": ["./local"],
    "onCreateCommand": "echo feature >> ~/order",
}
INSTALL = """#!/bin/sh
mkdir -p /opt/greeter
echo "echo $GREETING $LOUD_NESS $_REMOTE_USER $_REMOTE_USER_HOME $(cat /local)" > /opt/greeter/greet
chmod +x /opt/greeter/greet
"""


def create(live, project, **options):
    live.client.add_repository(project.url, token=project.token)
    return live.create(repo=project.url, devcontainer=True, **options)


@pytest.mark.every_run
def test_a_dev_container_with_features_comes_up(each_live, registry, project):
    live = each_live
    registry.add_to(live.client)
    base = registry.push("base:dev", busybox(PEOPLE | {"home/app": folder(uid=1001)}))
    greeter = registry.push("features/greeter:1", feature(GREETER, INSTALL))
    files = {
        "devcontainer.json": CONFIGURATION.replace("$BASE", base).replace("$FEATURE", greeter),
        "Dockerfile": "ARG BASE\nFROM $BASE\nCOPY calc.py /copied",
        "local/devcontainer-feature.json": '{"id": "local"}',
        "local/install.sh": "#!/bin/sh\necho first > /local",
    }
    project.commit("main", {f".devcontainer/{name}": text for name, text in files.items()})
    live.client.add_repository(project.url, token=project.token)

    made = live.cli(
        "sandboxes", "create", "--name=dev", "--size=1vcpu-2gb", "--devcontainer", "--repo", project.url
    )

    assert made.returncode == 0, made.stderr.decode()
    assert b"runArgs: A sandbox is not started by Docker" in made.stderr
    box, name = Sandbox.get("dev", client=live.client), project.url.rpartition("/")[2]
    assert box.exec("greet").stdout == "hello false app /home/app first\n"
    assert box.exec("echo $(id -un) $PWD $PROJECT $EDITOR ${PATH##*:}").stdout.split() == [
        *("app", "/workspace", name, "vi", "/extra")
    ]
    assert box.exec(f"cat /copied ~/seen /workspaces/{name}/calc.py").stdout == project.BUGGY * 3
    assert box.exec("touch calc.py new").exit_code == 0
    assert (box.devcontainer.ports, len(box.devcontainer.notes)) == ([8000], 3)

    box.stop()
    box.start()
    order = ["feature", "onCreate", "postCreate", "postStart", "postStart"]
    eventually(lambda: box.exec("cat ~/order").stdout.split() == order)

    jobs = len(ImageJob.list(client=live.client))
    assert create(live, project).exec("greet").exit_code == 0
    assert len(ImageJob.list(client=live.client)) == jobs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "has no .devcontainer/devcontainer.json"),
        ('{"dockerComposeFile": "compose.yml", "service": "app"}', "Docker Compose, which is not supported"),
        ('{\n"image": "a" "b"}', "is not JSON. Line 2"),
    ],
)
def test_what_cannot_be_honoured_is_said_plainly(live, project, text, words):
    if text:
        project.commit("main", {".devcontainer.json": text})

    with pytest.raises(errors.SandglassError, match=words):
        create(live, project)


def test_a_command_that_fails_is_reported_and_leaves_the_sandbox_for_mending(live, registry, project):
    registry.add_to(live.client)
    settings = {"image": registry.push("base:plain", busybox()), "postCreateCommand": "cat /mended"}
    project.commit(
        "main", {".devcontainer.json": json.dumps(settings | {"postStartCommand": "touch /started"})}
    )

    box = create(live, project)

    assert (box.state, box.devcontainer.state, box.exists("/started")) == ("running", "failed", False)
    box.upload("/mended", b"")
    box.stop()
    box.start()
    eventually(lambda: box.exists("/started"))


@pytest.mark.thorough
def test_a_feature_comes_from_an_https_address(project, tmp_path):
    archive = tar_of({"devcontainer-feature.json": json.dumps(GREETER), "install.sh": INSTALL})
    (tmp_path / "greeter.tgz").write_bytes(gzip.compress(archive))

    with (
        tempfile.NamedTemporaryFile() as pem,
        ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
        ) as server,
    ):
        sign_own_certificate(pem.name, tmp_path / "key", "IP:127.0.0.1")
        os.chmod(pem.name, 0o644)
        (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem.name, tmp_path / "key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        features = {f"https://127.0.0.1:{server.server_port}/greeter.tgz": {}}
        project.commit("main", {".devcontainer.json": json.dumps({"image": "base", "features": features})})

        internal = {f"SANDGLASS_{kind}_INTERNAL": "127.0.0.1" for kind in ("GIT", "REGISTRIES")}
        with Live("gvisor", SSL_CERT_FILE=pem.name, **internal) as live:
            Image.load(io.BytesIO(busybox(PEOPLE).archive()), name="base", client=live.client)
            assert create(live, project).exec("greet").stdout == "hi false root /root\n"
