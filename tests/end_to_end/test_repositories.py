"""Clones, fetches and pushes through the git proxy, against a real Gitea."""

import base64
import hashlib
import os
import signal
import subprocess

import pytest

from hypervisor.protocol.messages import GIT_PORT
from sandboxes.create.actions import CLONE_WAIT_SECONDS
from sandglass import Sandbox, Task, errors
from tests.support.git_hosts import GitFront, PlainGit

PROXY = f"http://127.0.0.1:{GIT_PORT}"
COMMIT = "echo $RANDOM >> notes && git add notes && git commit -qm Notes"


def clone(live, project, *, writable=True, **options):
    live.client.add_repository(project.url, token=project.token, writable=writable)
    return Sandbox.create(client=live.client, size="1vcpu-2gb", repo=project.url, **options)


def test_a_private_clone_and_a_push_work_with_no_network(each_live, project):
    added = each_live.cli(
        "repos", "add", f"{project.url}.git/", "--writable", input=f"{project.token}\r\n".encode()
    )
    made = each_live.json(
        "sandboxes",
        "create",
        "--size=1vcpu-2gb",
        "--network=none",
        "--repo",
        project.url,
        "--branch",
        "feat/é",
    )

    result = each_live.exec(
        made["name"], f"echo $SANDGLASS_REPO_URL $SANDGLASS_BRANCH; cat calc.py; {COMMIT}; git push"
    )

    assert added.returncode == result.returncode == 0, (added, result)
    assert result.stdout.decode() == f"{project.url} feat/é\n{project.BUGGY}"
    assert project.read("notes", "feat/é")


def test_only_its_own_branch_of_its_own_repository_is_within_reach(live, gitea, project):
    other = gitea.add_project()
    live.client.add_repository(other.url, token=other.token, writable=True)
    box, before = clone(live, project, branch="mine"), project.refs()
    own, others = (each.path.removeprefix("/repos") for each in (project, other))
    box.exec(f"{COMMIT}; git tag v1")

    for line, words in {
        "git push origin HEAD:main": "may push only to mine",
        "git push origin HEAD:mine HEAD:mine-too": "may push only to mine",
        "git push origin v1": "may push only to mine",
        "git push origin :main": "may push only to mine",
        "git push -o repo.private=false": "push options",
        f"git ls-remote {PROXY}{others}.git": "serves only git, and only",
        f"curl -sf --path-as-is {PROXY}{own}.git/../..{others}.git/info/refs?service=git-upload-pack": "",
        f"curl -sf {PROXY}/api/v1/user": "",
    }.items():
        result = box.exec(line)
        assert result.exit_code, line
        assert words in result.stderr, result.stderr

    assert project.refs() == before
    assert project.get("")["private"]
    assert "repository.push_refused" in [event.action for event in box.activity().events]
    with pytest.raises(errors.GitError, match="an admin can register it"):
        Sandbox.create(client=live.client, repo=gitea.add_project().url)


def test_root_finds_the_credential_nowhere(live, project):
    box = clone(live, project)
    pair = base64.b64encode(f"x-access-token:{project.token}".encode())
    talk = f"{COMMIT}; git fetch; git push; git push origin HEAD:main; curl -si {PROXY}/; git config -l; env"

    traced = box.exec(talk, env={"GIT_TRACE_CURL": "1", "GIT_TRACE_REDACT": "0"})
    box.upload("/dev/shm/wanted", b"%b\n%b\n" % (project.token.encode(), pair))
    files = "find / -xdev -type f -newer /usr/bin/git -not -path '/usr/*' -print0; printf '%s\\0' /proc/[0-9]*/environ"
    found = box.exec(f"({files}; printf /dev/shm/wanted) | xargs -0 grep -lsFf /dev/shm/wanted")

    assert "Recv header" in traced.stderr
    assert not any(
        secret in traced.stdout_bytes + traced.stderr_bytes for secret in (project.token.encode(), pair)
    )
    assert found.stdout == "/dev/shm/wanted\n"
    assert project.token not in "".join(path.read_text() for path in live.data.glob("logs/*"))


def test_rights_follow_the_registration_at_once(live, project):
    box, without_push = clone(live, project), clone(live, project, push=False)
    assert "created without push" in without_push.exec(f"{COMMIT}; git push").stderr

    repository = live.client.add_repository(project.url, token=project.token)
    assert "registered as read-only" in box.exec(f"{COMMIT}; git push").stderr
    assert box.exec("git fetch").exit_code == 0

    live.client.remove_repository(repository.id)
    assert "answered 401" in box.exec("git fetch").stderr
    with pytest.raises(errors.GitError, match="still valid"):
        live.client.add_repository(project.url, token="wrong")


def test_a_public_repository_needs_no_registration_but_obeys_the_network_policy(live, gitea):
    project = gitea.add_project(private=False)
    box = Sandbox.create(client=live.client, size="1vcpu-2gb", name="open", repo=project.url)

    assert box.exec("git branch --show-current; cat calc.py").stdout == f"sandglass/open\n{project.BUGGY}"
    assert "is not registered" in box.exec(f"{COMMIT}; git push").stderr
    box.set_network("none")
    assert "network policy" in box.exec("git fetch").stderr


@pytest.mark.thorough
def test_large_packs_go_both_ways_and_the_proxy_outlives_restarts(live, project):
    box = clone(live, project, branch="big")
    for service in ("portal.gateway", " serve "):
        os.kill(live.service(service), signal.SIGKILL)

    pushed = box.exec("head -c 12M /dev/urandom > big; git add big; git commit -qm Big; git push")
    snapshot = box.save_snapshot("cloned")
    again = Sandbox.create(client=live.client, size="1vcpu-2gb", repo=project.url, branch="big")
    from_snapshot = Sandbox.create(client=live.client, snapshot=snapshot, repo=project.url, branch="next")

    assert pushed.exit_code == 0, pushed.stderr
    assert again.exec("sha256sum big").stdout[:64] == hashlib.sha256(project.read("big", "big")).hexdigest()
    assert from_snapshot.exec("git branch --show-current; ls").stdout == "next\nREADME.md\ncalc.py\n"


@pytest.mark.parametrize("seconds", [0, pytest.param(CLONE_WAIT_SECONDS + 1, marks=pytest.mark.thorough)])
def test_a_clone_that_fails_stops_the_sandbox_and_says_why(live, project, seconds):
    slow_git = f'#!/bin/sh\nmkdir /tmp/slept 2>/dev/null && sleep {seconds}\nexec /usr/bin/git "$@"\n'
    with Sandbox.create(client=live.client, size="1vcpu-2gb") as source:
        source.exec("echo mine > calc.py")
        source.upload("/usr/local/bin/git", slow_git.encode(), mode=0o755)
        snapshot = source.save_snapshot("in-the-way")

    with pytest.raises(errors.GitError, match=r"would be overwritten.*calc\.py"):
        clone(live, project, snapshot=snapshot, name="blocked")

    box = Sandbox.get("blocked", client=live.client)
    assert (box.state, box.download("calc.py")) == ("stopped", b"mine\n")


def test_a_sha256_repository_is_cloned_and_pushed_to_empty_or_not(each_live, tmp_path):
    subprocess.run(
        ["git", "init", "-q", "--bare", "--object-format=sha256", tmp_path / "a/b.git"], check=True
    )

    with PlainGit(tmp_path) as host:
        each_live.client.add_repository(url := f"{host.url}/a/b", token="any", writable=True)
        for commits in (1, 2):
            with Sandbox.create(client=each_live.client, size="1vcpu-2gb", repo=url, branch="main") as box:
                result = box.exec(f"{COMMIT} && git push -q && git rev-list HEAD")
            assert list(map(len, result.stdout.split())) == [64] * commits, result.stderr


def test_an_address_like_azure_devops_is_cloned_and_a_short_rate_limit_is_waited_out(live, gitea, project):
    with GitFront(gitea) as front:
        url = front.azure_url(project)
        live.client.add_repository(url, token=project.token, writable=True)
        box = Sandbox.create(client=live.client, size="1vcpu-2gb", repo=url, branch="mine")
        front.failures["/info/refs"] = [(429, {"Retry-After": "1"})]

        result = box.exec(f"{COMMIT} && git push")

        assert result.exit_code == 0, result.stderr
        assert project.read("notes", "mine")
        with pytest.raises(errors.Invalid, match="no pull requests at Azure DevOps"):
            Task.create(url, "true", client=live.client, pull_request=True)
