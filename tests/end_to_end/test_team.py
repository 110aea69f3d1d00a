"""Running a team through the real CLI, and sharing a terminal."""

import os
import queue
import select

import pytest

from sandglass import Client, errors
from tests.support.clients import Typist
from tests.support.waiting import eventually


def test_from_a_new_workspace_to_its_closing(live):
    live.manage("add-member", "owner@localhost", "--role=owner", "--workspace=startup")

    def cli(*words, token=live.token):
        result = live.cli(
            *words, env=live.environment | {"SANDGLASS_WORKSPACE": "startup", "SANDGLASS_TOKEN": token}
        )
        return (result.stdout or result.stderr).decode()

    token = cli("service-accounts", "create", "ci", "--role=developer").strip()
    cli("presets", "create", "web", "--size=1vcpu-2gb", "--label=team=web", "--description=The web app")
    cli("limits", "set", "--running=1", "--monthly-spend=5")
    assert "7d" in cli("workspaces", "rules", "--presets-only", "--longest-lifetime=7d")

    assert "The web app" in cli("presets", "list", token=token)
    assert "presets" in cli("sandboxes", "create", token=token)
    assert "box is running (1vcpu-2gb" in cli(
        "sandboxes", "create", "--preset=web", "--name=box", token=token
    )
    assert "may run 1 sandbox" in cli("sandboxes", "create", "--preset=web", token=token)
    assert "may run 1 sandbox" in cli("overview")
    assert "ci@startup" in cli("limits", "list")

    rotated = cli("service-accounts", "rotate", "ci").strip()
    assert "team=web" in cli("sandboxes", "list", token=rotated)
    assert "team=web" not in cli("sandboxes", "list", token=token)
    assert "now named scaleup" in cli("workspaces", "rename", "scaleup")
    assert "still has sandboxes" in cli("workspaces", "close", "scaleup", "--yes")
    cli("sandboxes", "delete", "box", "--yes")
    assert "scaleup is closed" in cli("workspaces", "close", "scaleup", "--yes")


def test_rotating_the_login_keeps_the_cli_logged_in(live, tmp_path):
    environment = {name: value for name, value in live.environment.items() if "SANDGLASS" not in name}
    environment["XDG_CONFIG_HOME"] = str(tmp_path)
    token = live.client.create_token("rotated-login")
    assert (
        live.cli("login", live.url, "--with-token", input=token.token.encode(), env=environment).returncode
        == 0
    )

    live.cli("tokens", "rotate", "rotated-login", env=environment)

    assert live.cli("whoami", env=environment).returncode == 0
    with pytest.raises(errors.Unauthorized):
        Client(live.url, token.token).whoami()
    live.client.revoke_token(token.id)


class Guest(Typist):
    def __init__(self, client, share):
        self._keys = queue.Queue()
        self.shell = client.join_terminal(share["id"], stdin=iter(self._keys.get, None))
        self._output, self._seen = iter(self.shell), b""


def test_a_colleague_watches_then_types_and_then_is_shown_out(each_live):
    email = "pair@example.com"
    colleague = Client(each_live.url, each_live.join(email, "developer")[1])
    box = each_live.create(only=["owner@localhost"])
    owner = Typist(each_live, box.id, rows=30, columns=99)
    owner.run(b"echo earlier")

    watcher = Guest(colleague, each_live.json("terminals", "share", box.id, email))
    watcher.type(b"touch by-watcher\r")
    watcher.read_until(b"\x1b[8;30;99t")
    watcher.read_until(b"DONE2")
    owner.run(b"echo $((6 * 7))")
    watcher.read_until(b"42")

    share = each_live.json("terminals", "share", box.id, email, "--type")
    with pytest.raises(errors.Conflict):
        watcher.read_until(b"never")
    typist = Guest(colleague, share)
    typist.type(b"ls; echo $((7 * 8))\r")
    typist.read_until(b"56\r\n")
    assert b"by-watcher" not in owner.read_until(b"56\r\n")

    each_live.json("terminals", "unshare")
    with pytest.raises(errors.NotFound):
        typist.read_until(b"never")
    owner.run(b"true")
    actions = [event.action for event in box.activity().events]
    assert [actions.count(f"terminal.{verb}") for verb in ("share", "join", "unshare")] == [2, 2, 1]


def test_a_colleague_who_stops_reading_does_not_hold_up_the_terminal_and_the_cli_leaves(live):
    token = live.join("slow@example.com", "member")[1]
    owner = Typist(live, box := live.create().id)
    owner.run(b"true")
    share = live.json("terminals", "share", box, "slow@example.com")
    stalled = Guest(Client(live.url, token), share)
    stalled.read_until(b"DONE2")

    owner.run(b"seq 1500000")

    master, slave = os.openpty()
    joined = live.spawn(
        "terminals", "join", stdin=slave, stdout=slave, env=live.environment | {"SANDGLASS_TOKEN": token}
    )
    eventually(
        lambda: select.select([master], [], [], 0)[0] and b"DONE2" in os.read(master, 2**20), seconds=60
    )
    os.write(master, b"\x1d")
    assert joined.wait(30) == 0
    owner.run(b"true")
    for descriptor in (master, slave):
        os.close(descriptor)
