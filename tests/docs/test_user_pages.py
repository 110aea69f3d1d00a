"""The examples on the users' pages run as written, in one installation that the pages share."""

import csv
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.support.baselines import free_port
from sandglass import Client, Sandbox, Task
from tests.docs import handlers
from tests.docs.manual import ROOT, follows
from tests.docs.reader import keeps_running, opens_a_shell
from tests.support.host_daemon import BACKENDS
from tests.support.images import busybox
from tests.support.live import Live
from tests.support.registry import PASSWORD, USERNAME
from tests.support.sites import API, sites_beside_this_machine
from tests.support.waiting import eventually

PORTAL = "https://sandglass.example.com"
MEMBER = "developer@example.com"


@pytest.fixture(scope="module")
def sites():
    with sites_beside_this_machine() as found:
        yield found


@pytest.fixture(scope="module")
def shared_installation(sites):
    """Apart from the one that other tests share, since examples add members, set budgets and change prices."""
    settings = {
        "SANDGLASS_MEMORY_OVERCOMMIT": "16",
        "SANDGLASS_CPU_OVERCOMMIT": "16",
        "SANDGLASS_GIT_INTERNAL": "127.0.0.1",
        "SANDGLASS_REGISTRIES_INTERNAL": "127.0.0.1",
        "SANDGLASS_WEBHOOKS_INTERNAL": "127.0.0.1",
    }
    with Live(BACKENDS[-1], **settings, **sites[1]) as installation:
        yield installation


@pytest.fixture
def live(shared_installation):
    yield shared_installation
    shared_installation.reset()


@pytest.fixture
def owner(live, reader):
    """The reader, logged in as the workspace's owner, with a folder of source code."""
    assert reader.run(f"sandglass login {live.url} --with-token < {live.data}/owner.env").status == 0
    (reader.home / "src").mkdir()
    (reader.home / "src/main.py").write_text("print('hello')\n")
    return reader


@pytest.fixture
def api_user(live, reader):
    """The reader, with the owner's token in the environment."""
    reader.environment["SANDGLASS_TOKEN"] = live.token
    reader.substitute(PORTAL, live.url)
    return reader


@pytest.fixture
def newcomer(live, reader):
    """The reader, who has yet to install the CLI and log in."""
    reader.substitute(PORTAL, live.url)
    reader.when("pipx install", handlers.installs_with_pip)
    reader.when(f"sandglass login {PORTAL}", handlers.approves_the_login(live))
    return reader


@pytest.fixture
def repository(owner, gitea, project):
    """A private repository with a bug on `main`, and a pull request from `fix` that mends it."""
    project.commit("fix", {"calc.py": project.FIXED})
    gitea.post(f"{project.path}/pulls", head="fix", base="main", title="Add")
    owner.substitute("https://git.example.com/team/calc", project.url)
    return project


@pytest.fixture
def registered_repository(live, repository):
    live.client.add_repository(repository.url, token=repository.token, writable=True)
    return repository


@pytest.fixture
def base_image(owner, live, registry):
    """A small image in the tests' registry takes the place of Docker Hub's."""
    registry.add_to(live.client)
    owner.substitute("python:3.13", reference := registry.push("python:3.13", busybox()))
    return reference


def days_from_now(days):
    return datetime.now(UTC).date() + timedelta(days=days)


def sandbox(live, name):
    return Sandbox.get(name, client=live.client)


def task_states(live, repository):
    return [task.state for task in Task.list(client=live.client) if task.repo == repository.url]


def give_openssh_a_home(reader):
    """OpenSSH ignores $HOME, and would read the real ~/.ssh."""
    ssh, programs = reader.home / ".ssh", reader.home / ".local/bin"
    ssh.mkdir()
    programs.mkdir(parents=True)
    assert reader.run("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519").status == 0

    settings = [
        f"Include {ssh}/config",
        f"IdentityFile {ssh}/id_ed25519",
        f"UserKnownHostsFile {ssh}/known_hosts",
        "IdentityAgent none",
        "StrictHostKeyChecking accept-new",
        "ExitOnForwardFailure yes",
        "BatchMode yes",
        "LogLevel ERROR",
    ]
    (ssh / "defaults").write_text("\n".join(settings))
    for name in ("ssh", "scp"):
        command = shlex.join([shutil.which(name), "-F", str(ssh / "defaults")])
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)


@follows("README.md")
def test_the_readme(owner):
    (owner.home / ".venv").symlink_to(ROOT / ".venv")
    owner.cannot_run(
        "scripts/up ", because="It installs packages. test_operator_pages.py runs the rest of it."
    )
    owner.cannot_run("scripts/test ", because="It is what runs this test.")
    owner.when("sandboxes delete", handlers.confirms)
    owner.follow()


@follows("client/README.md")
def test_the_clients_readme(newcomer):
    newcomer.follow()
    assert (newcomer.home / "installed/bin/sandglass").exists()


@follows("docs/install.md")
def test_installing(newcomer, live):
    newcomer.environment["MY_TOKEN"] = live.client.create_token("mine").token
    newcomer.follow()
    assert "sandglass" in (newcomer.home / ".bashrc").read_text()


@follows("docs/sandboxes.md")
def test_sandboxes(owner, live):
    _, token = live.join("sharing@example.com", "member")
    owner.substitute(MEMBER, "sharing@example.com")
    owner.when("# as a member", lambda reader, command: reader.run(f"SANDGLASS_TOKEN={token} {command}"))
    owner.follow()
    assert sandbox(live, "build").raw["start_asked_by"] == "sharing@example.com"


@follows("docs/pausing.md")
def test_pausing(owner, live):
    owner.follow()
    assert sandbox(live, "try-1").forked_from == sandbox(live, "app").id


@follows("docs/images.md")
def test_images(owner, live, registry, base_image):
    registry.push("team/app:1.2", busybox())
    (owner.home / "app.tar").write_bytes(busybox().archive())
    owner.environment["REGISTRY_TOKEN"] = PASSWORD
    owner.substitute("registry.example.com", registry.host)
    owner.substitute("ci-reader", USERNAME)
    owner.follow()
    assert sandbox(live, "api").image == "python"


@follows("docs/builds.md")
def test_builds(owner, live, base_image):
    owner.follow()
    assert sandbox(live, "built").download("made.txt") == b"hello\n"


@follows("docs/devcontainers.md")
def test_dev_containers(owner, live, registry, registered_repository):
    registry.add_to(live.client)
    base_image = registry.push("base:1", busybox())
    registered_repository.commit("main", {".devcontainer.json": f'{{"image": "{base_image}"}}'})
    owner.follow()
    assert sandbox(live, "dev").devcontainer.state == "ready"


@follows("docs/commands.md")
def test_commands(owner, live):
    owner.follow()
    assert sandbox(live, "build").download("src/main.py") == b"print('hello')\n"


@follows("docs/terminals.md")
def test_terminals(owner, live):
    def is_serving():
        return sandbox(live, "build").exec(": < /dev/tcp/127.0.0.1/3000").exit_code == 0

    give_openssh_a_home(owner)
    (owner.home / "notes.txt").write_text("A note\n")
    owner.substitute("-p 2222", f"-p {live.client.ssh_gateway().port}")
    owner.substitute("sandglass.example.com", "127.0.0.1")
    owner.substitute("8080", free_port())
    owner.substitute("8081", free_port)
    for words in ("sandboxes ssh build", "ssh build.sandglass", "ssh -L"):
        owner.when(words, opens_a_shell)
    owner.when("sandboxes forward", keeps_running(until="Ctrl-C"))
    owner.when("curl", handlers.waits_until(is_serving))
    owner.follow()
    assert sandbox(live, "build").download("src/main.py") == b"print('hello')\n"


@follows("docs/files.md")
def test_files(owner):
    (owner.home / ".gitconfig").write_text("[pull]\nrebase = true\n")
    owner.when("sandboxes watch", keeps_running(until="Ctrl-C"))
    owner.follow()
    assert (owner.home / "saved.tar.gz").read_bytes() == (owner.home / "dist/src.tar.gz").read_bytes()


@follows("docs/network.md")
def test_network(owner, live):
    owner.follow()
    assert sandbox(live, "build").raw["network"] == {"mode": "allow", "allow": ["example.com", "example.net"]}


@follows("docs/previews.md")
def test_previews(owner, live):
    owner.environment["SANDGLASS_TOKEN"] = live.token
    owner.when("sandboxes ports", handlers.waits_until(lambda: sandbox(live, "site").ports()[0].listening))
    owner.follow()
    (port,) = sandbox(live, "site").ports()
    assert (port.public, len(port.links), port.keep_host) == (False, 1, True)


@follows("docs/secrets.md")
def test_secrets(owner, live, sites):
    owner.environment |= {
        "REAL_KEY": "sk-first-4f1c9a",
        "NEW_KEY": "sk-second-0d36",
        "DATABASE_PASSWORD": "p",
    }
    owner.substitute("api.example.com", API)
    owner.follow()
    sandbox(live, "agent").exec(f'curl -H "Authorization: $API_KEY" https://{API}/')
    keys = [request["authorization"] for request in sites[0].take_requests()]
    assert keys == ["Bearer sk-first-4f1c9a", "sk-second-0d36"]


@follows("docs/storage.md")
def test_storage(owner, live):
    owner.when("--wait 10m", handlers.frees_the_drive(live, holder="second"))
    owner.follow()
    assert sandbox(live, "build").persistent


@follows("docs/repositories.md")
def test_repositories(owner, repository):
    owner.environment["GIT_TOKEN"] = repository.token
    owner.follow()
    assert repository.read("notes", "tidy-up")


@follows("docs/checks.md")
def test_checks(owner, registered_repository):
    owner.follow()
    (comment,) = registered_repository.get("/issues/1/comments")
    assert "Fixed" in comment["body"]


@follows("docs/tasks.md")
def test_tasks(owner, live, registered_repository):
    owner.follow()
    assert task_states(live, registered_repository) == ["succeeded"]
    assert registered_repository.read("NOTE", "sandglass/add-note") == b"Add a note\n"
    assert "+Add a note" in (owner.home / "add-note.patch").read_text()


@follows("docs/python.md")
def test_python(owner, live, registered_repository, base_image):
    (owner.home / "repro.py").write_text("from calc import add\nassert add(2, 2) == 4\n")
    owner.follow()
    assert task_states(live, registered_repository) == ["succeeded"]


@follows("docs/mcp.md")
def test_mcp(owner, live):
    owner.follow()
    assert [token.scope for token in live.client.tokens() if token.name == "my-agent"] == ["agent"]


@follows("docs/sockets.md")
def test_sockets(reader, live):
    live.create("build")
    reader.environment["SANDGLASS_TOKEN"] = live.token
    reader.substitute("wss://sandglass.example.com", f"ws{live.url[4:]}")
    reader.follow()
    assert sandbox(live, "build").command().command == "echo hello"


@follows("docs/api.md")
def test_the_api(api_user, live):
    api_user.follow()
    assert sandbox(live, "build").download("note") == b"hello world"


@follows("docs/webhooks.md")
def test_webhooks(api_user):
    receivers, port = [], free_port()

    def starts_the_receiver(reader, command):
        receivers.append(keeps_running(until="Listening")(reader, command))
        return receivers[0]

    api_user.substitute("https://hooks.example.com", f"http://127.0.0.1:{port}")
    api_user.substitute(", 9000)", f", {port})")
    api_user.when("serve_forever", starts_the_receiver)
    api_user.follow()
    eventually(lambda: "Received test" in receivers[0].output)


@follows("docs/team.md")
def test_team(owner, live):
    def once_they_have_joined(reader, command):
        live.join(MEMBER, "member")
        return reader.run(command)

    (owner.home / "addresses.txt").write_text("Support <support@example.com>; qa@example.com\n")
    owner.when("members set-role", once_they_have_joined)
    owner.follow()
    assert {each.email for each in live.client.invitations()} == {"support@example.com", "qa@example.com"}


@follows("docs/developers.md")
def test_developers(owner, live):
    owner.follow()
    live.client.withdraw_invitation(
        next(each.id for each in live.client.invitations() if "dana" in each.email)
    )
    assert sandbox(live, "checkout").labels == {"team": "web"}


@follows("docs/overview.md")
def test_the_overview(owner):
    owner.follow()


@follows("docs/tokens.md")
def test_tokens(owner, live):
    owner.follow()
    assert "ci" not in [token.name for token in live.client.tokens()]


@follows("docs/audit.md")
def test_the_audit_log(owner, live):
    live.create("nightly")
    owner.follow()
    assert "nightly" in (owner.home / "audit.csv").read_text()


@follows("docs/billing.md")
def test_billing(owner):
    owner.follow()


@follows("docs/pricing.md")
def test_pricing(reader, live):
    reader.environment["SANDGLASS_DATA"] = str(live.data)
    reader.substitute("2027-12-31", days_from_now(365))
    reader.substitute("2027-04-01", days_from_now(90))
    before = live.client.balance().prepaid
    reader.follow()
    assert round(float(live.client.balance().prepaid) - float(before), 2) == round(500 - 120 - 3.20, 2)


@follows("docs/usage.md")
def test_usage(owner, live):
    live.ensure_demo()
    owner.environment["SANDGLASS_WORKSPACE"] = "demo"
    owner.substitute("2026-11", Client(live.url, live.token, "demo").statements()[0].month)
    owner.follow()
    with (owner.home / "usage.csv").open(encoding="utf-8-sig") as file:
        assert sum(float(row["amount"]) for row in csv.DictReader(file)) > 0
