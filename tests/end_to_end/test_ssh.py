"""Unmodified OpenSSH and rsync through the gateway, and port forwarding without the gateway."""

import contextlib
import random
import re
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from benchmarks.support.baselines import free_port
from sandglass import Sandbox
from tests.support.clients import Ssh
from tests.support.waiting import eventually

SERVER = (
    "echo served > page; setsid python3 -m http.server 8000 &> /dev/null & until curl -s localhost:8000; "
    "do sleep 0.2; done"
)
HALF_CLOSING_SERVER = """
import socket, time
server = socket.create_server(("127.0.0.1", 8000))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
print("listening", flush=True)
while connection := server.accept()[0]:
    connection.sendall(b"all said")
    connection.shutdown(socket.SHUT_WR)
    heard = b""
    # It reads slowly, so that much is still on its way when the client closes.
    while data := connection.recv(2**16):
        heard = heard[-30:] + data
        time.sleep(len(data) / 8e6)
    print(heard[-30:], flush=True)
"""


@pytest.fixture
def ssh(each_live, tmp_path):
    client = Ssh(each_live, tmp_path)
    client.key_id = each_live.json("ssh-keys", "add", f"{client.key}.pub")["id"]
    return client


@contextlib.contextmanager
def forwarded(ssh, box):
    """Yields two local ports that lead to the sandbox's port 8000: that of `ssh -L`, and that of the CLI."""
    port = free_port()
    options = [f"-L{port}:localhost:8000", "-oPermitLocalCommand=yes", "-oLocalCommand=echo listening"]
    tunnel = subprocess.Popen(ssh.argv("ssh", "-N", *options, f"{box}.sandglass"), stdout=subprocess.PIPE)
    with tunnel, ssh.live.spawn("sandboxes", "forward", box, "0:8000") as cli:
        try:
            assert tunnel.stdout.readline() == b"listening\n"
            yield port, int(re.search(rb":(\d+) forwards", cli.stderr.readline())[1])
        finally:
            tunnel.terminate()
            cli.terminate()


def test_ssh_scp_sftp_and_rsync(ssh, box, tmp_path):
    host, data = f"{box}.sandglass", random.Random(1).randbytes(5_000_000)
    (tmp_path / "data").write_bytes(data)

    result = ssh.run("ssh", host, "cat; echo oops >&2; exit 3", input=data)
    assert (result.stdout == data, result.stderr, result.returncode) == (True, b"oops\n", 3)
    assert b"/dev/pts/" in ssh.run("ssh", "-tt", host, "tty").stdout

    assert ssh.run("scp", tmp_path / "data", f"{host}:one").returncode == 0
    assert (
        ssh.run("sftp", "-b-", host, input=f"rename one two\nget two {tmp_path}/two\n".encode()).returncode
        == 0
    )
    assert ssh.run("rsync", "-a", tmp_path / "two", f"{host}:three").returncode == 0
    assert ssh.run("rsync", "-a", f"{host}:three", tmp_path).returncode == 0
    assert (tmp_path / "three").read_bytes() == data


def test_a_user_can_be_named_and_a_path_means_what_it_does_in_other_tools(ssh, each_live, box, tmp_path):
    host = f"{box}.sandglass"
    (tmp_path / "file").write_text("sent")

    for target in (f"sandbox@{host}:~/one", f"{host}:~/two", f"{host}:three"):
        assert ssh.run("scp", tmp_path / "file", target).returncode == 0

    owners = each_live.exec(box, "stat -c %U /home/sandbox/one /root/two /workspace/three")
    assert owners.stdout.split() == [b"sandbox", b"root", b"root"]
    assert ssh.run("ssh", f"sandbox@{host}", "id -un").stdout == b"sandbox\n"
    assert ssh.run("scp", f"{host}:~/two", tmp_path).returncode == 0
    assert (tmp_path / "two").read_text() == "sent"
    assert b"Give full paths" in ssh.run("scp", f"{host}:~/two", f"{host}:three", tmp_path).stderr


def test_a_command_is_listed_and_its_output_is_neither_shown_nor_kept(ssh, each_live, box):
    assert ssh.run("ssh", f"{box}.sandglass", "echo passing-$((6 * 7))-by").stdout == b"passing-42-by\n"

    (command,) = each_live.api.get(f"/sandboxes/{box}/commands").json()["commands"]
    assert (command["command"], command["exit_code"]) == ("echo passing-$((6 * 7))-by", 0)
    assert each_live.api.get(f"/sandboxes/{box}/commands/last/output").status_code == 404
    assert b"is not kept" in each_live.cli("sandboxes", "logs", box).stderr
    pool = f"/proc/{each_live.service(' serve ')}/root{each_live.data}/host/pool"
    records = list(Path(pool).glob(f"sandboxes/*/commands/{command['id']}/*"))
    assert [path.name for path in records] == ["command.json"]
    assert command["output_bytes"] == len("passing-42-by\n")


def test_a_lost_connection_closes_a_commands_pipes_and_sends_no_signal(ssh, each_live, box):
    line = "trap '' PIPE; echo go; cat; while echo more; do sleep 0.1; done; touch finished"
    argv = ssh.argv("ssh", f"{box}.sandglass", line)

    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        assert session.stdout.readline() == b"go\n"
        session.kill()

    assert each_live.api.get(f"/sandboxes/{box}/commands/last?wait=30").json()["exit_code"] == 0
    assert each_live.exec(box, "ls").stdout == b"finished\n"


def test_a_port_is_reached_with_ssh_and_without(ssh, each_live, box):
    each_live.exec(box, SERVER)

    with forwarded(ssh, box) as ports:
        for port in ports:
            assert httpx.get(f"http://127.0.0.1:{port}/page", trust_env=False, timeout=30).text == "served\n"


def test_each_direction_of_a_forwarded_connection_ends_by_itself(ssh, each_live, box):
    server = Sandbox.get(box, client=each_live.client).exec(
        ["python3", "-c", HALF_CLOSING_SERVER], background=True
    )

    def printed():
        return b"".join(event.data for event in server.output(follow=False))

    def send_late(port, meanwhile=lambda: None):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            assert connection.makefile("rb").read() == b"all said"
            meanwhile()
            connection.sendall(bytes(10_000_000) + (late := b"heard late from %d" % port))
        eventually(lambda: late in printed())

    eventually(printed)
    with forwarded(ssh, box) as ports:
        for port in ports:
            send_late(port)

    # Once its command has ended, this client exits as soon as it has sent everything.
    argv = ssh.argv("ssh", f"-L{(port := free_port())}:localhost:8000", f"{box}.sandglass", "echo ready; cat")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"ready\n"
        send_late(port, meanwhile=client.stdin.close)


@pytest.mark.parametrize("each_live", ["gvisor"], indirect=True)
def test_finance_an_outsider_and_a_removed_key_are_refused(ssh, each_live, box):
    host = f"{box}.sandglass"
    assert ssh.run("ssh", host, "true").returncode == 0

    def give_key_to(email):
        move = "UPDATE workspaces_sshkey SET user_id = (SELECT id FROM workspaces_user WHERE email = %s) WHERE id = %s"
        each_live.query(move, email, ssh.key_id)
        # Any revocation makes the gateway forget whose key it was.
        each_live.client.revoke_token(each_live.client.create_token("unused").id)

    for email, options, words in [
        ("ssh-finance@example.com", ["--role=finance"], b"With the finance role"),
        ("ssh-outsider@example.com", ["--role=owner", "--workspace=rival"], b"no workspace named"),
    ]:
        each_live.manage("add-member", email, *options)
        give_key_to(email)
        result = ssh.run("ssh", host, "touch got-in")
        assert (result.returncode, words in result.stderr) == (125, True)

    give_key_to("owner@localhost")
    each_live.json("ssh-keys", "remove", ssh.key_id)
    refused = ssh.run("ssh", "-oBatchMode=no", host, "touch got-in").stderr
    assert (b"Permission denied" in refused, refused.count(b"/account/ssh-keys/")) == (True, 1)
    assert each_live.exec(box, "ls").stdout == b""
