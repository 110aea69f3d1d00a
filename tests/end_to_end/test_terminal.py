"""Terminals, through the socket and the real CLI, on every backend."""

import fcntl
import hashlib
import json
import os
import select
import struct
import termios
import time

import pytest

from tests.support.clients import Typist
from tests.support.waiting import at_once, eventually

PROMPT = b"/workspace# "


def test_a_terminal_has_its_size_from_the_first_moment_and_follows_a_change(each_live, box):
    typist = Typist(each_live, box, rows=40, columns=132)

    assert b"40 132" in typist.run(b"stty size")
    typist.shell.resize(50, 100)
    eventually(lambda: b"50 100" in typist.run(b"stty size"))
    typist.type(b"exit 7\r")
    list(typist._output)
    assert typist.shell.exit_code == 7


def test_ctrl_c_ends_a_flood_with_little_left_to_read(each_live, box):
    typist = Typist(each_live, box)
    typist.read_until(PROMPT)
    typist.type(b"yes\r")
    typist.read_until(b"y\r\n" * 100)
    flooded = time.monotonic() + 3
    while time.monotonic() < flooded:
        next(typist._output)

    typist.type(b"\x03")

    backlog = 0
    while PROMPT not in (data := next(typist._output).data):
        backlog += len(data)
    assert backlog < 512 * 1024


def test_a_long_paste_arrives_whole(each_live, box):
    text = b"".join(b"line %d of a long paste, %s\n" % (n, b"x" * 170) for n in range(10_000))
    typist = Typist(each_live, box)
    typist.type(b"stty -echo; echo GO$((1 + 1)); cat > p; sha256sum p\r")
    typist.read_until(b"GO2")

    typist.type(text + b"\x04")

    assert hashlib.sha256(text).hexdigest().encode() in typist.read_until(b"  p\r\n")


def test_closing_ends_the_shell_and_its_jobs_but_not_what_was_detached(each_live, box):
    typist = Typist(each_live, box)
    typist.run(b"sleep 301 & nohup sleep 302 &> /dev/null & tmux new -d 'sleep 303'")
    eventually(lambda: each_live.exec(box, "pgrep", "-cx", "sleep").stdout == b"3\n")
    others = [Typist(each_live, box) for _ in range(19)]
    at_once(*(lambda other=other: other.read_until(PROMPT) for other in others))

    at_once(typist.close, *(other.close for other in others))

    left = each_live.exec(box, "ps", "-eo", "args=").stdout.decode().splitlines()
    assert sorted(line for line in left if line.startswith(("sleep", "/bin/bash --login"))) == [
        "sleep 302",
        "sleep 303",
    ]


def test_the_cli_gives_a_shell_and_restores_the_terminal_when_the_sandbox_stops(each_live, box):
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 33, 99, 0, 0))
    before, seen = termios.tcgetattr(slave), bytearray()

    def shows(text):
        seen.extend(os.read(master, 65536) if select.select([master], [], [], 0.05)[0] else b"")
        return text in seen

    cli = each_live.spawn("sandboxes", "ssh", box, stdin=slave, stdout=slave, stderr=slave)
    eventually(lambda: shows(PROMPT))
    os.write(master, b"stty size\r")
    eventually(lambda: shows(b"33 99"))
    each_live.json("sandboxes", "stop", box)

    eventually(lambda: shows(b"Stopped by owner@localhost"))
    assert (cli.wait(30), termios.tcgetattr(slave)) == (125, before)


@pytest.mark.thorough
def test_a_hundred_terminals_and_five_hundred_requests_stay_within_the_pool(live):
    box = live.json("sandboxes", "create", "--size=2vcpu-8gb")["name"]
    sockets = [live.socket().__enter__() for _ in range(100)]
    # Each burst is larger than the pool, and small enough for a busy machine to answer within the host's minute.
    for burst in (sockets[start : start + 20] for start in range(0, 100, 20)):
        for socket in burst:
            socket.send(json.dumps({"type": "terminal", "sandbox": box}))
        replies = [json.loads(socket.recv(120)) for socket in burst]
        assert {reply["type"] for reply in replies} == {"attached"}, replies

    statuses = at_once(*[lambda: {live.api.get("/sandboxes").status_code for _ in range(10)}] * 50)

    ((connections,),) = live.query("SELECT count(*) FROM pg_stat_activity WHERE datname = 'sandglass'")
    assert set.union(*statuses) == {200}
    # The portal's pool of 16, and what the workers and the gateway have of theirs.
    assert connections <= 16 + 20
    at_once(*(socket.close for socket in sockets))


def test_a_terminal_that_the_sdk_attaches_to_again_keeps_flowing(live):
    shell = live.create().terminal(stdin="read; head -c 1M /dev/zero; exit 7\n\n")
    next(output := iter(shell))
    output.close()
    eventually(lambda: shell._async._foreground is None)

    assert shell.wait().exit_code == 7
