"""Dockerfiles, as people write them, built in real sandboxes."""

import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from decimal import Decimal

import pytest

from hypervisor.agent.layout import AGENT, PYTHON
from sandboxes.builds.dockerfile import parse_instructions
from sandboxes.builds.execution import BUILDER
from sandboxes.builds.instructions import StagePlan
from sandboxes.images.documents import Content
from sandglass import Image, ImageJob, Sandbox, Task, errors
from tests.support.images import PEOPLE, OciImage, busybox, debian_layer, digest_of, symlink, tar_of
from tests.support.waiting import eventually

DOCKERFILE = r"""# syntax=docker/dockerfile:1
ARG BASE=scratch
ARG FLAVOUR=plain
FROM ${BASE} AS unused
RUN false

from ${BASE} as Compiler
ARG FLAVOUR
WORKDIR /src
COPY src/*.txt ./
RUN --mount=type=cache,target=/cache --mount=type=bind,source=tools,target=/tools \
    # A comment inside an instruction.
    touch /cache/left && sh /tools/join.sh > "/made-$FLAVOUR" && \
    ln /made-$FLAVOUR /twin

FROM ${BASE}
ENV MODE="very fast" \
    PATH=/opt/bin:$PATH
ENV OLD_STYLE two words
COPY --from=compiler --chown=app:staff --chmod=640 /made-* /out/
ADD packed.tar /unpacked
COPY . /context/
COPY --chmod=755 <<EOF /opt/bin/hello
#!/bin/sh
echo "$MODE \$1"
EOF
RUN <<'EOF'
set -e
rm /bin/tac
rm -r /old && mkdir /old && echo new > /old/only
EOF
RUN ["sh", "-c", "cat > /heredoc"]
USER app
WORKDIR /home/app
RUN id -un > who
EXPOSE 80
CMD ["false"]
"""
CONTEXT = {
    "src/a.txt": "a",
    "src/b.txt": "b",
    "src/c.md": "c",
    "tools/join.sh": "cat *",
    ".env": "secret",
    "logs/today.log": "",
    "logs/keep.log": "",
    ".dockerignore": "\ufeff# Not these.\r\n.env\r\n**/*.log\r\n!logs/keep.log\r\n/Dockerfile\r\n",
}
CHECKS = {
    "stat -c '%n %U:%G %a' /out/*; cat /out/*": "/out/made-spicy app:staff 640\nab",
    "hello world; echo $OLD_STYLE": "very fast world\ntwo words\n",
    "cat /unpacked/inner/file": "packed",
    "cd /context; find . -type f | sort | xargs": (
        "./.dockerignore ./logs/keep.log ./packed.tar ./src/a.txt ./src/b.txt ./src/c.md ./tools/join.sh\n"
    ),
    "ls /old; ls /bin/tac /src /cache /tools": "only\n",
    "echo $PWD ${FLAVOUR-unset}; cat who": "/home/app unset\napp\n",
}


def base_in(live):
    archive = io.BytesIO(busybox(PEOPLE | {"old/file": "old"}).archive())
    return Image.load(archive, name="base", client=live.client)


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def build(live, text, folder=None, **options):
    """Returns the image and its log."""
    log = []
    options = {"name": "made", "size": "1vcpu-2gb", "on_log": log.append} | options
    return Image.build(folder, dockerfile=text, client=live.client, **options), "".join(log)


@pytest.mark.every_run
def test_a_dockerfile_from_windows_builds_as_docker_would_build_it(each_live, registry, tmp_path):
    live = each_live
    registry.add_to(live.client)
    base = registry.push("base:people", busybox(PEOPLE | {"old/file": "old"}))
    files = {
        "Dockerfile": "\ufeff" + DOCKERFILE.replace("\n", "\r\n"),
        "packed.tar": tar_of({"inner/file": "packed"}),
    }
    write_all(tmp_path, CONTEXT | files)

    arguments = [f"--build-arg=BASE={base}", "--build-arg=FLAVOUR=spicy", "--size=1vcpu-2gb"]
    result = live.cli("images", "build", tmp_path, "--name=made", *arguments)

    assert result.returncode == 0, result.stderr.decode()
    box = live.create(image="made")
    assert {line: box.exec(line).stdout for line in CHECKS} == CHECKS


@pytest.mark.every_run
def test_each_layer_has_exactly_what_its_step_did(each_live):
    files = {f"{folder}/{name}": folder for folder in "abcdef" for name in ("top", "deep/er/file")}
    archive = io.BytesIO(busybox(files | {"link": symlink("a"), "run/old/pid": "1"}).archive())
    Image.load(archive, name="base", client=each_live.client)
    steps = [
        "mv /a /swap && mv /b /a && mv /swap /b && rm /link && mkdir /link",
        "rm -r /c && chmod 600 /d/deep/er/file && ln /d/top /twin && mkdir -p /new/in && touch /new/in/x",
        "mkdir -p /c/deep && rm -r /e/deep && echo file > /e/deep && echo more >> /twin && echo 2 > /run/old/pid",
        "rm /f/deep/er/file /e/top && mkdir /e/top && mv /new /moved && mkfifo /moved/pipe && touch /run/made",
    ]
    listing = (
        "find /? /link /twin /moved /new /run/old /run/made | sort | xargs stat -c '%n %F %a';"
        "grep -r . /? /twin /run/old | sort"
    )
    text = "FROM base\n" + "".join(f"RUN {step}\n" for step in steps) + f"RUN ({listing}) > /seen"

    build(each_live, text)

    box = each_live.create(image="made")
    assert box.exec(listing).stdout == (seen := box.download("/seen").decode())
    assert "/a/deep/er/file:b\n" in seen
    assert "/d/top:dmore\n" in seen


def test_only_what_a_change_touches_runs_again(live, tmp_path):
    base_in(live)
    text = "FROM base\nCOPY one /\nRUN head -c 9 /dev/urandom > /id\nCOPY two /\nRUN cat /two > /last"
    write_all(tmp_path, {"one": "1", "two": "2"})

    def cached(**options):
        image, log = build(live, text, tmp_path, **options)
        return image.digest, re.findall(r"Line (\d).*\(cached\)", log)

    first, none = cached()
    # The host keeps the image, and what a change to `two` would begin from.
    eventually(lambda: len([*live.data.glob("host/pool/images/*/tree/id")]) == 2)
    eventually(lambda: not any(live.data.glob("host/pool/images/*/tree/context")))
    (tmp_path / "one").touch()
    assert (none, cached()) == ([], (first, list("2345")))
    write_all(tmp_path, {"two": "changed"})
    assert cached()[1] == list("23")
    assert live.create(image="made").exec("cat /last").stdout == "changed"
    assert cached(cache=False)[1] == []
    live.client.empty_build_cache()
    assert cached()[1] == []


def test_triggers_a_step_without_a_network_and_an_ordinary_users_stderr(live):
    base_in(live)
    build(live, "FROM base\nONBUILD RUN echo triggered > /log", name="parent")
    text = """FROM parent
RUN --network=none grep -c eth /proc/net/dev >> /log || true
RUN grep -c eth /proc/net/dev >> /log
USER app
RUN echo said$((1 + 1)) > /dev/stderr
"""

    assert "said2" in build(live, text)[1]
    assert live.create(image="made").download("/log").split() == [b"triggered", b"0", b"1"]


def test_add_downloads_a_file_and_checks_it(each_live):
    """No process outlives a build's step, so this runs the builder beside a server in an ordinary sandbox."""
    base_in(each_live)
    box = each_live.create(image="base")
    box.exec("httpd -p 127.0.0.1:8000 -h /old")

    def add(line):
        plan = StagePlan(Content(), None, given={}, declared={})
        plan.apply(*parse_instructions(f"ADD {line} /got/"))
        box.upload("/plan", json.dumps([plan.steps[0].action | {"heading": ""}]).encode())
        return box.exec(f"{shlex.join(BUILDER)} < /plan").stderr

    assert "not the one expected" in add(f"--checksum={digest_of(b'new')} http://127.0.0.1:8000/file")
    assert "download failed: Not Found" in add("http://127.0.0.1:8000/absent")
    assert "download failed: [SSL" in add("https://127.0.0.1:8000/file")
    assert not box.exists("/got")
    assert add(f"--checksum={digest_of(b'old')} http://127.0.0.1:8000/file?a=b").strip() == ""
    assert box.exec("stat -c %a /got/file; cat /got/file").stdout == "600\nold"

    counting = "from agent.build_download import *; print(len(tls_context().get_ca_certs()))"
    assert int(box.exec(["env", "-i", PYTHON, "-Sc", counting], cwd=AGENT).stdout) > 100


@pytest.mark.thorough
def test_a_build_goes_on_after_its_worker_dies(live):
    base_in(live)
    job = live.api.post(
        "/image-builds",
        json={
            "name": "made",
            "size": "1vcpu-2gb",
            "dockerfile": "FROM base\nRUN echo a$((1)); sleep 3; touch /b",
        },
    ).json()
    job = ImageJob.get(job["id"], client=live.client)
    log = job.log()
    assert any("a1" in text for text in log)

    os.kill(live.service("--queues=slow"), signal.SIGKILL)

    assert "a1" in "".join(log)
    assert job.state == "succeeded"
    eventually(lambda: not Sandbox.list(client=live.client))
    assert live.create(image="made").exists("/b")


def test_a_task_runs_in_an_image_without_git_or_python(live, project):
    base_in(live)
    live.client.add_repository(project.url, token=project.token, writable=True)

    options = {"name": "own-image", "image": "base", "size": "1vcpu-2gb", "client": live.client}
    (task := Task.create(project.url, "cp /old/file copied", **options)).wait()

    assert task.state == "succeeded", task.reason
    assert project.read("copied", "sandglass/own-image") == b"old"


def test_a_step_that_fails_is_named_and_the_steps_before_it_are_kept(live):
    base_in(live)
    text = "FROM base\nRUN echo one > /one\n\nRUN echo broken >&2; exit 3\n"

    with pytest.raises(errors.ImageError, match=r"Line 4: RUN echo broken.* status 3"):
        build(live, text)

    assert "broken\n" in "".join(ImageJob.list(client=live.client)[0].log())
    assert "Line 2: RUN echo one > /one (cached)" in build(live, text.replace("exit 3", "true"))[1]
    assert not Sandbox.list(client=live.client)


def test_steps_are_metered_and_under_the_network_policy(live):
    base_in(live)
    labels = {"team": "builds"}

    build(
        live, "FROM base\nRUN ! wget -qT3 http://blocked.invalid/ && sleep 1", network="none", labels=labels
    )

    (builder,) = Sandbox.list(client=live.client, all=True, labels=labels)
    assert (builder.network["mode"], builder.size, builder.state) == ("none", "1vcpu-2gb", "deleted")
    assert builder.billed_seconds > 0 < Decimal(builder.cost)


@pytest.mark.thorough
def test_a_step_can_write_more_than_its_sandbox_has_memory(live):
    base_in(live)
    text = "FROM base\nRUN head -c 50m /dev/urandom > /a && for n in $(seq 45); do cat /a; done > /large"

    assert build(live, text, size="1vcpu-2gb")[0].used_bytes > 2.2 * 2**30


def test_ctrl_c_cancels_a_build_and_ends_its_sandbox(live, tmp_path):
    base_in(live)
    write_all(tmp_path, {"Dockerfile": "FROM base\nRUN echo begun$((1 + 1)); sleep 600"})

    with live.spawn("images", "build", tmp_path, "--name=made", "--size=1vcpu-2gb") as cli:
        assert any(b"begun2" in line for line in cli.stderr)
        cli.send_signal(signal.SIGINT)
        assert cli.wait(30) == 130

    assert ImageJob.list(client=live.client)[0].state == "cancelled"
    eventually(lambda: not Sandbox.list(client=live.client))


def test_a_repository_is_a_context(live, project):
    base_in(live)
    live.client.add_repository(project.url, token=project.token)
    project.commit("next", {"docker/app.Dockerfile": "FROM base\nCOPY . /app", ".dockerignore": "docker"})

    arguments = ["--branch=next", "--file=docker/app.Dockerfile", "--size=1vcpu-2gb"]
    live.json("images", "build", project.url, "--name=made", *arguments)

    box = live.create(image="made")
    assert box.exec("ls /app; cat /app/calc.py").stdout == f"README.md\ncalc.py\n{project.BUGGY}"
    build(live, "FROM base\nCOPY . /app\nRUN test ! -e /app/docker", project.url, branch="next")


@pytest.mark.thorough
@pytest.mark.timeout(1800)
def test_pgcli_builds_from_its_own_dockerfile_and_passes_its_tests(each_live, registry, tmp_path):
    live = each_live
    fetching = ["download", "--no-deps", "--no-binary=pgcli", "pgcli==4.7.1", "--dest", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *fetching], check=True, capture_output=True)
    subprocess.run(["tar", "xf", "pgcli-4.7.1.tar.gz"], cwd=tmp_path, check=True)

    as_on_docker_hub = {"usr/lib/python3.13/.wh.EXTERNALLY-MANAGED": "", "usr/bin/python": symlink("python3")}
    python = OciImage(debian_layer("python3-pip", "libpq5", "ca-certificates", "git"), as_on_docker_hub)
    registry.add_to(live.client)
    dockerfile = tmp_path / "pgcli-4.7.1/Dockerfile"
    dockerfile.write_text(dockerfile.read_text().replace("python:3.14", registry.push("python:3", python)))

    built = live.cli("images", "build", dockerfile.parent, "--name=pgcli", timeout=1800)
    assert built.returncode == 0, built.stderr.decode()

    box = Sandbox.create(client=live.client, image="pgcli")
    assert box.exec("pip install -q pytest -e '/app[sshtunnel]'", timeout=1800).exit_code == 0
    # One of its tests expects to be refused a folder, which root is not.
    result = box.exec("HOME=/tmp python -m pytest -q /app/tests", user="nobody", cwd="/app", timeout=1800)
    assert result.exit_code == 0, result.stdout[-3000:] + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 2000
