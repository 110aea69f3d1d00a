"""Pausing, waking and forking, through the CLI, the SDK and OpenSSH."""

import subprocess

import pytest

from sandglass import Sandbox, errors
from tests.support.clients import Ssh
from tests.support.counter import COUNT, DELETED_FILE, counter
from tests.support.waiting import eventually


def counting(live, holding="", **options):
    box = live.create(**options)
    box.exec(counter(holding), background=True)
    assert box.exec(COUNT).stdout == "1"
    return box


def test_the_cli_pauses_forks_and_resumes(each_live):
    live, name = each_live, counting(each_live).name
    live.exec(name, "echo kept > note")

    paused = live.json("sandboxes", "pause", name)
    assert (paused["state"], paused["saved_memory_bytes"] > 0, paused["frozen"]) == ("paused", True, False)
    assert Sandbox.get(name, client=live.client).download("note") == b"kept\n"
    assert f"sandglass sandboxes resume {name}" in live.exec(name, "true").stderr.decode()

    forks = live.json("sandboxes", "fork", name, "--count", "3")["sandboxes"]
    assert live.json("sandboxes", "resume", name)["billed_seconds"] <= paused["billed_seconds"] + 1

    names = [name, *(fork["name"] for fork in forks)]
    assert [live.exec(each, f"{COUNT}; hostname").stdout.decode() for each in names] == [
        f"2{each}\n" for each in names
    ]
    (server, _) = Sandbox.get(names[1], client=live.client).commands()[::-1]
    server.kill()
    assert (server.state, live.exec(name, COUNT).stdout) == ("killed", b"3")


def test_an_idle_sandbox_pauses_and_wakes_for_a_command_a_terminal_ssh_and_a_port(live, tmp_path):
    options = ["--size=1vcpu-2gb", "--on-idle=pause", "--idle-stop=1s", "--start-on-connect"]
    server = f"--on-start={counter()}"
    box = Sandbox.get(live.json("sandboxes", "create", *options, server)["id"], client=live.client)
    ssh = Ssh(live, tmp_path)
    live.json("ssh-keys", "add", f"{ssh.key}.pub")
    assert box.exec(COUNT).stdout == "1"

    def output_of(stream):
        return b"".join(event.data for event in stream).decode()

    ways = [
        lambda: box.exec(COUNT).stdout,
        lambda: output_of(box.terminal(stdin=f'echo "<$({COUNT})>"; exit\n')).rpartition("<")[2][0],
        lambda: ssh.run("ssh", f"{box.name}.sandglass", COUNT).stdout.decode(),
        lambda: output_of(box.connect(7000, b"")),
    ]
    for number, wake in enumerate(ways, start=2):
        if number == 2:
            eventually(lambda: box.refresh() or box.state == "paused")
            box.update(idle_stop="never")
        box.pause()
        assert wake() == str(number)


def test_an_ssh_session_and_a_foreground_command_wait_through_a_pause(live, tmp_path):
    box, ssh = live.create(), Ssh(live, tmp_path)
    live.json("ssh-keys", "add", f"{ssh.key}.pub")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    clients = [
        subprocess.Popen(ssh.argv("ssh", f"{box.name}.sandglass", "echo ready; cat"), **pipes),
        live.spawn("sandboxes", "exec", box.name, "--", "echo ready; cat", **pipes),
    ]
    assert [client.stdout.readline() for client in clients] == [b"ready\n"] * 2

    box.pause()
    for client in clients:
        client.stdin.write(b"typed meanwhile")
        client.stdin.flush()
    box.resume()

    assert [(client.communicate()[0], client.returncode) for client in clients] == [
        (b"typed meanwhile", 0)
    ] * 2


def test_a_deleted_file_freezes_the_sandbox_and_prevents_a_fork(live):
    box = counting(live, DELETED_FILE)

    with pytest.raises(errors.CannotSave, match=r"python3 \(process \d+\) still uses the deleted file"):
        box.fork()
    result = live.cli("sandboxes", "pause", box.name)

    assert (b"is paused" in result.stdout, b"frozen in place" in result.stderr) == (True, True)
    box.resume()
    assert (box.memory_note, box.exec(COUNT).stdout) == (None, "2")


def test_a_snapshot_with_memory_starts_with_its_server_up(each_live):
    live, source = each_live, counting(each_live)

    saved = live.json("sandboxes", "snapshot", source.name, "--name", "warm", "--memory")
    source.delete()
    created = live.json("sandboxes", "create", "--from", "warm")
    larger = live.cli("sandboxes", "create", "--from", "warm", "--disk", "21")

    assert (saved["memory_bytes"] > 0, live.exec(created["name"], COUNT).stdout) == (True, b"2")
    assert (larger.returncode, b"started from its disk" in larger.stderr) == (0, True)


def test_each_fork_pushes_to_a_branch_of_its_own(live, project):
    live.client.add_repository(project.url, token=project.token, writable=True)
    parent = live.create(repo=project.url)
    parent.exec("echo shared > notes")

    for fork in parent.fork(2):
        result = fork.exec("hostname >> notes && git add notes && git commit -qm Notes && git push")

        assert result.exit_code == 0, result.stderr
        assert project.read("notes", f"sandglass/{fork.name}").decode() == f"shared\n{fork.name}\n"
