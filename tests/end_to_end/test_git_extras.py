"""Git identities, dotfiles, commits, submodules and Git LFS, against a real Gitea."""

import hashlib

import httpx
import pytest

from hypervisor.protocol.messages import GIT_PORT
from sandglass import Client, Sandbox, Task

PROXY = f"http://127.0.0.1:{GIT_PORT}"


@pytest.fixture
def register(live):
    return lambda project, writable=True: live.client.add_repository(
        project.url, token=project.token, writable=writable
    )


def link(live, project, **submodules):
    """Commits submodules to `main`. Each is given by its path, as its address and the project there."""
    box = live.create(repo=project.url, branch="main")
    for path, (address, child) in submodules.items():
        commit = child.refs()["refs/heads/main"]
        settings = f"git config -f .gitmodules submodule.{path}"
        box.exec(
            f"{settings}.path {path}; {settings}.url {address}; mkdir {path}; "
            f"git update-index --add --cacheinfo 160000,{commit},{path}"
        )
    assert box.commit("Add submodules").exit_code == box.push().exit_code == 0
    box.delete()


def test_a_developer_has_their_identity_and_dotfiles_and_cannot_push_to_the_default_branch(
    live, gitea, project, register
):
    dotfiles = gitea.add_project()
    dotfiles.commit("main", {".bashrc": "export FROM_DOTFILES=yes\n"})
    for each in (project, dotfiles):
        register(each)
    token = live.join("committer@example.com", "developer")[1]
    client, environment = Client(live.url, token), live.environment | {"SANDGLASS_TOKEN": token}
    live.cli(
        "git-profile",
        "--name=Zoë O'Dev",
        "--email=Zoe@example.org",
        f"--dotfiles={dotfiles.url}.git",
        env=environment,
    )

    box = Sandbox.create(client=client, size="1vcpu-2gb", repo=project.url, branch="feature", network="none")
    box.upload("calc.py", project.FIXED)
    committed = live.cli("sandboxes", "commit", box.id, "-m", "-Mend `add` & $HOME", env=environment)
    pushed = live.cli("sandboxes", "push", box.id, env=environment)

    assert committed.returncode == pushed.returncode == 0, (committed, pushed)
    commit = project.get("/commits?sha=feature")[0]["commit"]
    assert (commit["author"]["name"], commit["author"]["email"]) == ("Zoë O'Dev", "Zoe@example.org")
    assert commit["message"] == "-Mend `add` & $HOME\n"
    assert box.exec("cat ~/.bashrc; git config user.name").stdout == "export FROM_DOTFILES=yes\nZoë O'Dev\n"

    on_main = Sandbox.create(client=client, size="1vcpu-2gb", repo=project.url, branch="main")
    assert "cannot push" in on_main.exec("git commit --allow-empty -qm Direct; git push").stderr
    agent = Client(live.url, client.create_token("agent", scope="agent").token)
    assert not Sandbox.create(client=agent, size="1vcpu-2gb").exists("/root/.dotfiles")


def test_registered_submodules_are_cloned_and_no_other_repository_comes_within_reach(
    live, gitea, project, register
):
    library, nested, unregistered, secret = (gitea.add_project() for _ in range(4))
    for each in (project, library, nested, secret):
        register(each)
    link(live, library, inner=(nested.url, nested))
    link(
        live,
        project,
        broken=(f"{unregistered.url}.git", unregistered),
        lib=(f"../{library.url.rpartition('/')[2]}.git", library),
    )

    box = live.create(repo=project.url, branch="mine", network="none")

    assert box.download("lib/calc.py") == box.download("lib/inner/calc.py") == project.BUGGY.encode()
    assert "The submodule broken was not cloned" in box.commands()[-1].wait().stderr
    assert "only fetches submodules" in box.exec("git -C lib push origin HEAD:refs/heads/mine").stderr

    box.exec(f"git config -f .gitmodules submodule.broken.url {secret.url}; git commit -qam Reach; git push")
    again = live.create(repo=project.url, branch="mine", network="none")
    assert "serves only git, and only" in again.exec(f"git ls-remote {PROXY}/@{secret.url[7:]}.git").stderr


def test_large_files_are_pushed_and_fetched_without_the_credential_entering(live, project, register):
    register(project)
    project.commit("main", {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    box = live.create(repo=project.url, branch="assets", network="none")
    hashes = box.exec("for n in $(seq 12); do head -c 2M /dev/urandom > $n.bin; done; sha256sum *.bin").stdout

    box.commit("Add assets")
    pushed = box.exec("GIT_TRACE=1 GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1 git push")

    assert pushed.exit_code == 0, pushed.stderr[-2000:]
    assert project.read("1.bin", "assets").startswith(b"version https://git-lfs")
    assert "Sandglass-Ticket" in pushed.stderr
    assert not any(secret in pushed.stderr for secret in (project.token, "Basic ", "Bearer "))

    register(project, writable=False)
    reader = live.create(repo=project.url, branch="assets", network="none")
    assert reader.exec("sha256sum *.bin").stdout == hashes
    refused = reader.exec(
        "echo new > new.bin; git add new.bin; git commit -qm New; git lfs push origin assets"
    )
    assert "registered as read-only" in refused.stderr
    own = f"{PROXY}{httpx.URL(project.url).path}.git/info/lfs"
    assert "not a ticket" in reader.exec(f"curl -s -H 'Sandglass-Ticket: made-up' {own}/transfer").stdout


def test_a_task_saves_its_large_files(live, project, register):
    register(project)
    project.commit("main", {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})

    task = Task.create(
        project.url, "seq 100000 > made.bin", branch="made", size="1vcpu-2gb", client=live.client
    )
    task.wait()

    assert task.state == "succeeded", task.raw
    expected = "".join(f"{n}\n" for n in range(1, 100_001)).encode()
    fetched = live.create(repo=project.url, branch="made").download("made.bin")
    assert hashlib.sha256(fetched).digest() == hashlib.sha256(expected).digest()
