"""Input for a background command, commands on a terminal, output in an HTTP answer, and lines that skip the shell."""

import random

import pytest

from sandglass import Sandbox, errors
from tests.support.waiting import eventually


@pytest.fixture
def sandbox(each_live, box):
    return Sandbox.get(box, client=each_live.client)


def test_a_background_command_takes_input_from_the_sdk_the_cli_and_http(each_live, sandbox):
    data = random.Random(1).randbytes(3_000_000)
    command = sandbox.exec("cat", background=True, stdin=data, keep_stdin=True)
    route = f"/sandboxes/{sandbox.id}/commands/{command.id}/input"

    for _ in range(2):
        each_live.api.post(route, content=b"once", headers={"Idempotency-Key": "a"}).raise_for_status()
    assert each_live.cli("sandboxes", "input", sandbox.name, "last", "--end", input=b"\xff").returncode == 0

    assert (command.wait().stdout_bytes == data + b"once\xff", command.exit_code) == (True, 0)
    sizes = [event.detail["size"] for event in sandbox.activity().events if event.action == "command.input"]
    assert sum(sizes) == len(data) + 2 * len("once") + 1
    assert each_live.api.post(route, content=b"late").json()["message"] == "The command has ended."


def test_only_a_command_that_kept_its_input_takes_any(sandbox):
    deaf = sandbox.exec("sleep 60", background=True)
    closed = sandbox.exec("cat; sleep 60", background=True, stdin="all")

    for command, words in ((deaf, "started with `stdin`"), (closed, "input is closed")):
        with pytest.raises(errors.Conflict, match=words):
            command.send_input("more")


def test_a_command_runs_on_a_terminal_of_the_size_that_it_is_given(each_live, sandbox):
    result = sandbox.exec("stty size; echo $TERM >&2; exit 3", terminal=(30, 100))
    assert (result.stdout, result.stderr, result.exit_code) == ("30 100\r\nxterm-256color\r\n", "", 3)
    assert each_live.exec(sandbox.name, "tty", options=["--tty"]).stdout.startswith(b"/dev/pts/")

    waiting = sandbox.exec("read word; stty size", terminal=True, background=True, keep_stdin=True)
    waiting.resize(50, 132)
    waiting.send_input("go\n")
    assert waiting.wait().stdout == "go\r\n50 132\r\n"


def test_one_http_request_runs_a_command_and_answers_with_each_of_its_outputs(each_live, box):
    def run(**body):
        answer = each_live.api.post(f"/sandboxes/{box}/commands", json=body).raise_for_status().json()
        return [answer[name] for name in ("state", "exit_code", "stdout", "stderr", "is_truncated")]

    line = r"rev; printf 'bad \377' >&2; exit 4"
    assert run(command=line, input="abc\n", wait=30) == ["exited", 4, "cba\n", "bad \ufffd", False]
    assert run(command="yes | head -c 3M; echo end >&2", wait=30)[2:] == ["y\n" * 2**19, "end\n", True]
    assert run(command="sleep 60", wait=0.1) == ["running", None, "", "", False]
    assert run(command="echo early; sleep 60") == ["running", None, None, None, None]

    route = f"/sandboxes/{box}/commands/last?output=true"
    eventually(lambda: each_live.api.get(route).json()["stdout"] == "early\n")


def test_commands_in_turn_share_one_cgroup_unless_a_process_stays_in_it(sandbox):
    def cgroup_of(line):
        return sandbox.exec(f"grep -o '/commands/.*' /proc/self/cgroup; {line}", timeout=2).stdout

    first = cgroup_of("true")

    assert [cgroup_of(line) for line in ("sleep 60", "seq 3 | wc -l >&2", "sleep 60 &")] == [first] * 3
    assert cgroup_of("sleep 60") != first
    assert sandbox.exec("pgrep -cx sleep").stdout == "1\n"


def test_a_simple_line_does_what_bash_would_do_with_it(sandbox):
    sandbox.upload_many({"bare": "echo no interpreter", "closed": "x", "bin/id": "#!/bin/sh\necho mine"})
    sandbox.exec("chmod +x bare bin/id; mkdir -p shadow/id dim; touch dim/id; ln -s /tmp linked")
    lines = [
        *("env", "printenv PWD", "true", "false", "true --version", "echo -n x", "pwd", "kill -l"),
        *("./bare", "./closed", "./bin", "./missing", "missing", "-x", "id -un", " ls  -d  . ", "A=b env"),
        *("grep -E Sig[BI] /proc/self/status", "cat /proc/self/cmdline /proc/self/comm", "ls /proc/self/fd"),
    ]
    paths = [
        f"{first}:/usr/bin" for first in ("/workspace/bin", "/workspace/shadow", "/workspace/dim", "bin")
    ]
    cases = [
        *((line, {}) for line in lines),
        *(("id -un", {"env": {"PATH": path}}) for path in paths),
        *(
            ("env", {"env": {name: "7"}})
            for name in ("SHLVL", "OLDPWD", "PWD", "_", "RANDOM", "UID", "LINENO")
        ),
        ("env", {"cwd": "/workspace/linked", "user": "sandbox"}),
        ("time", {"env": {"TIMEFORMAT": "the same every time"}}),
    ]

    def outcome(line, options):
        result = sandbox.exec(line, **options)
        return sorted(result.stdout.splitlines()), result.stderr, result.exit_code

    # The comment changes nothing for bash, and is enough to make the line need bash.
    assert [
        (line, options) for line, options in cases if outcome(line, options) != outcome(f"{line} #", options)
    ] == []
