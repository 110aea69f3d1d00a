"""Commands, from the real CLI to a real guest and back, on every backend."""

import hashlib
import json
import os
import random
import signal
import subprocess

import pytest

from sandglass import Sandbox
from tests.support.host_daemon import BACKENDS
from tests.support.processes import forget_peak, peak_mb, resident_mb
from tests.support.waiting import eventually


def test_bytes_are_bytes(each_live, box):
    result = each_live.exec(box, r"printf '\377\000\200\r\n'; printf '\376' >&2")

    assert (result.stdout, result.stderr, result.returncode) == (b"\xff\0\x80\r\n", b"\xfe", 0)


def test_a_character_split_in_time_is_whole_in_the_sdks_text(each_live, box):
    chunks = []

    result = Sandbox.get(box, client=each_live.client).exec(
        r"printf '\342\202'; sleep 1; printf '\254'", on_stdout=chunks.append
    )

    assert (result.stdout, chunks) == ("€", ["€"])


def test_several_arguments_are_an_exact_argv(each_live, box):
    assert (
        each_live.exec(box, "printf", "[%s]", "a b", "", "$HOME", b"\xff").stdout == b"[a b][][$HOME][\xff]"
    )


def test_exit_statuses_are_a_shells(each_live, box):
    expected = {("exit 42",): 42, ("kill -KILL $$",): 137, ("no-such", "x"): 127, ("/etc/passwd", "x"): 126}

    assert {command: each_live.exec(box, *command).returncode for command in expected} == expected


def test_sandglasss_own_failures_are_125(each_live, box):
    for name, options, words in [
        ("nowhere", [], "has no sandbox"),
        (box, ["--cwd", "/nowhere"], "no folder '/nowhere'"),
        (box, ["--user", "nobody-here"], "no user"),
        (box, ["--timeout", "soon"], "like 90s"),
        (box, ["--no-such-option"], "--help"),
    ]:
        result = each_live.exec(name, "true", options=options)
        assert result.returncode == 125
        assert words in result.stderr.decode()


def test_folder_user_and_variables_can_be_chosen(each_live, box):
    line = 'echo "$(id -un) $PWD ${A-unset}"'

    assert each_live.exec(box, line).stdout == b"root /workspace unset\n"
    options = ["--user", "sandbox", "--cwd", "/tmp", "--env", "A=b=c d"]
    assert each_live.exec(box, line, options=options).stdout == b"sandbox /tmp b=c d\n"
    assert each_live.exec(box, "touch mine && echo ok > /dev/stdout", options=options[:2]).stdout == b"ok\n"
    assert each_live.exec(box, "sudo id -u").stdout == b"0\n"


def test_a_background_child_lives_on_and_holds_nothing_up(each_live, box):
    assert each_live.exec(box, "sleep 300 & echo started", timeout=30).stdout == b"started\n"
    assert each_live.exec(box, "pgrep", "-cx", "sleep").stdout == b"1\n"


def test_input_ends_and_the_command_goes_on(each_live, box):
    data = random.Random(1).randbytes(20_000_000)

    result = each_live.exec(box, "tee copy | wc -c; sleep 1; echo done; sha256sum < copy", input=data)

    assert result.stdout.split() == [b"20000000", b"done", hashlib.sha256(data).hexdigest().encode(), b"-"]


def test_input_that_is_never_read_holds_nothing_up(each_live, box):
    assert each_live.exec(box, "echo fine", input=bytes(5_000_000), timeout=30).stdout == b"fine\n"


def test_a_timeout_leaves_no_survivor(each_live, box):
    result = each_live.exec(
        box, "setsid sleep 301 & (env -i setsid sleep 303 &); sleep 302", options=["--timeout", "2s"]
    )

    assert result.returncode == 124
    assert each_live.exec(box, "pgrep", "-cx", "sleep").stdout == b"0\n"


def test_ctrl_c_reaches_the_command(each_live, box):
    cli = each_live.spawn(
        "sandboxes",
        "exec",
        box,
        "--",
        "trap 'echo caught; exit 3' INT; echo ready; while :; do sleep 0.1; done",
    )
    assert cli.stdout.readline() == b"ready\n"

    cli.send_signal(signal.SIGINT)

    assert (cli.communicate(timeout=30)[0], cli.returncode) == (b"caught\n", 3)


def test_a_closed_pipe_ends_the_command(each_live, box):
    with each_live.spawn("sandboxes", "exec", box, "--", "yes") as cli:
        assert cli.stdout.readline() == b"y\n"
        cli.stdout.close()

        assert cli.wait(30) == 141


def test_the_foreground_gets_every_byte_past_the_logs_cap_and_then_the_status(each_live, box):
    result = each_live.exec(box, "head -c 100000000 /dev/zero; echo end; exit 9")

    assert (len(result.stdout), result.stdout[-4:], result.returncode) == (100_000_004, b"end\n", 9)
    later = each_live.cli("sandboxes", "logs", box)
    assert later.stdout.endswith(b"end\n")
    assert f"{100_000_004 - len(later.stdout):,} bytes of output are no longer kept" in later.stderr.decode()


def test_a_stalled_watcher_holds_up_nobody_and_costs_no_memory(each_live, box):
    portal = each_live.service("portal.server.daphne")
    line = "until test -e go; do sleep 0.05; done; head -c 60000000 /dev/zero"
    command = each_live.api.post(f"/sandboxes/{box}/commands", json={"command": line}).json()["id"]

    with each_live.socket(max_queue=1) as stalled:
        stalled.send(json.dumps({"type": "attach", "sandbox": box, "command": command}))
        assert json.loads(stalled.recv())["type"] == "attached"
        forget_peak(portal)
        before = resident_mb(portal)
        each_live.exec(box, "touch go")

        assert len(each_live.cli("sandboxes", "logs", box, command, "--follow").stdout) == 60_000_000
        assert peak_mb(portal) - before < 25
        stalled.close_timeout = 0


@pytest.mark.parametrize("victim", ["portal.server.daphne", " serve "])
def test_a_command_loses_no_byte_when_a_server_dies(each_live, box, victim):
    data = random.Random(2).randbytes(3_000_000)
    cli = each_live.spawn(
        "sandboxes", "exec", box, "--", "echo ready; cat; exit 5", stdin=subprocess.PIPE, bufsize=0
    )
    assert cli.stdout.readline() == b"ready\n"
    cli.stdin.write(data[:50_000])

    os.kill(each_live.service(victim), signal.SIGKILL)

    assert (cli.communicate(data[50_000:], timeout=90)[0], cli.returncode) == (data, 5)


def test_a_command_that_has_ended_is_resumed_even_with_its_input(each_live, box):
    opening = {
        "type": "start",
        "sandbox": box,
        "command": "cat; exit 5",
        "stdin": True,
        "idempotency_key": "a",
    }

    for _ in range(2):
        with each_live.socket() as socket:
            for message in (json.dumps(opening), bytes(9) + b"typed", '{"type": "stdin_end"}'):
                socket.send(message)
            output = b""
            while isinstance(message := socket.recv(30), bytes) or json.loads(message)["type"] not in (
                "end",
                "error",
            ):
                output += message[9:] if isinstance(message, bytes) else b""

        assert (output, json.loads(message).get("command", {}).get("exit_code")) == (b"typed", 5)


def test_a_client_that_closes_its_stream_leaves_the_command_to_run_on(each_live, box):
    with each_live.socket() as socket:
        line = "cat; head -c 20M /dev/zero"
        socket.send(json.dumps({"type": "start", "sandbox": box, "command": line, "stdin": True}))
        socket.recv(30)
        socket.send('{"type": "close"}')

        assert each_live.api.get(f"/sandboxes/{box}/commands/last?wait=30").json()["exit_code"] == 0


def test_a_detached_command_is_listed_followed_and_killed(each_live, box):
    command = (
        each_live.exec(box, "echo hello; setsid sleep 301 & sleep 302", options=["--detach"])
        .stdout.decode()
        .strip()
    )
    eventually(lambda: each_live.cli("sandboxes", "logs", box, command).stdout == b"hello\n")

    killed = each_live.json("sandboxes", "kill", box, command)

    assert (killed["state"], killed["exit_code"]) == ("killed", 137)
    assert each_live.api.get(f"/sandboxes/{box}/commands/{command}/output").content == b"hello\n"
    assert [each["id"] for each in each_live.json("sandboxes", "commands", box)["commands"]] == [command]
    assert each_live.exec(box, "pgrep", "-cx", "sleep").stdout == b"0\n"


def test_a_stop_under_a_command_is_reported(each_live, box):
    cli = each_live.spawn("sandboxes", "exec", box, "--", "echo ready; sleep 300")
    assert cli.stdout.readline() == b"ready\n"

    each_live.json("sandboxes", "stop", box)

    assert b"Stopped by owner@localhost" in cli.communicate(timeout=30)[1]
    assert cli.returncode == 125


@pytest.mark.thorough
def test_a_long_silence_outlasts_every_timeout(installations):
    """Longer than a ping's interval and timeout together, an idle HTTP connection's life and the grace period."""
    lives = [installations(backend) for backend in BACKENDS]
    boxes = [live.json("sandboxes", "create", "--size", "1vcpu-2gb")["name"] for live in lives]

    clis = [
        live.spawn("sandboxes", "exec", box, "--", "sleep 80; echo done")
        for live, box in zip(lives, boxes, strict=True)
    ]

    assert {(cli.communicate()[0], cli.returncode) for cli in clis} == {(b"done\n", 0)}
    for live in lives:
        live.reset()
