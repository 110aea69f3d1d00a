"""Losing access ends what is open."""

import itertools
import json
import subprocess

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from sandglass import Client, Sandbox, SandglassError
from tests.support.clients import Ssh, Typist
from tests.support.waiting import eventually

_numbers = itertools.count()

WAYS = {
    "token": lambda live, email, own: own.log_out(),
    "removal": lambda live, email, own: live.client.remove_member(email),
    "role": lambda live, email, own: live.client.set_role(email, "member"),
}


@pytest.fixture
def sandbox(live):
    return Sandbox.create(client=live.client, name="shared", size="1vcpu-2gb")


def newcomer(live, role):
    email = f"colleague{next(_numbers)}@example.com"
    browser, token = live.join(email, role)
    return email, browser, Client(live.url, token)


@pytest.mark.parametrize("way", WAYS)
def test_a_terminal_a_stream_and_a_download_end_and_a_bystanders_go_on(live, sandbox, way):
    email, _, own = newcomer(live, "admin")
    theirs, bystander = Typist(live, "shared", own), Typist(live, "shared")
    for typist in (theirs, bystander):
        typist.run(b"truncate -s 4G big")
    watched = iter(Sandbox.named("shared", client=own).exec("echo go; sleep 600", background=True))
    download = Sandbox.named("shared", client=own).download_chunks("big")
    next(watched), next(download)

    WAYS[way](live, email, own)

    eventually(lambda: live.shells_in("shared") == 1, seconds=10)
    for ended in (
        lambda: theirs.read_until(b"never"),
        lambda: next(watched),
        lambda: sum(map(len, download)),
    ):
        with pytest.raises(SandglassError):
            ended()
    assert b"42" in bystander.run(b"echo $((6 * 7))")
    bystander.close()


def test_closing_a_sandbox_to_members_ends_their_download_and_the_terminal_that_they_left(live, sandbox):
    _, browser, own = newcomer(live, "member")
    cookie = httpx.Request("GET", live.url, cookies=browser.cookies).headers["Cookie"]
    with live.socket(additional_headers={"Cookie": cookie}, origin=live.url) as socket:
        socket.send(json.dumps({"type": "terminal", "sandbox": "shared"}))
        socket.recv(30)
    sandbox.exec("truncate -s 4G big")
    next(download := Sandbox.named("shared", client=own).download_chunks("big"))
    assert live.shells_in("shared") == 1

    sandbox.set_access(only=[])

    eventually(lambda: live.shells_in("shared") == 0)
    with pytest.raises(SandglassError):
        sum(map(len, download))


@pytest.mark.parametrize("way", ["key", "removal", "limited"])
def test_an_ssh_connection_ends(live, sandbox, tmp_path, way):
    email, _, own = newcomer(live, "member")
    ssh = Ssh(live, tmp_path)
    key = own.add_ssh_key(ssh.key.with_suffix(".pub").read_text())
    argv = ssh.argv("ssh", "-tt", "shared.sandglass")

    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as session:
        eventually(lambda: live.shells_in("shared") == 1)
        {
            "key": lambda: own.remove_ssh_key(key.id),
            "removal": lambda: live.client.remove_member(email),
            "limited": lambda: sandbox.set_access(only=["owner@localhost"]),
        }[way]()
        # Whichever comes first: the gateway closes the connection, or the sweep hangs up on the shell.
        assert session.wait(10) in (255, 129)
    eventually(lambda: live.shells_in("shared") == 0)


def test_a_pages_socket_ends_with_its_session(live):
    _, browser, _ = newcomer(live, "member")
    cookie = httpx.Request("GET", live.url, cookies=browser.cookies).headers["Cookie"]

    with live.socket("changes", additional_headers={"Cookie": cookie}, origin=live.url) as socket:
        socket.recv(10)
        browser.submit("/account/logout/")
        messages = (json.loads(socket.recv(10)) for _ in itertools.count())

        assert next(message for message in messages if message["type"] == "error")["code"] == "unauthorized"
        with pytest.raises(ConnectionClosed):
            socket.recv(10)


def test_a_read_only_token_cannot_type_into_its_holders_terminal(live, sandbox):
    typist = Typist(live, "shared")
    typist.run(b"true")
    headers = {"Authorization": f"Bearer {live.client.create_token('reader', scope='read-only').token}"}

    with live.socket(additional_headers=headers) as socket:
        socket.send(json.dumps({"type": "attach", "sandbox": "shared", "command": typist.shell.id}))
        assert json.loads(socket.recv(10))["code"] == "not_found"
    typist.close()
