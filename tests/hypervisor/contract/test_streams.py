"""Each kind of stream, from a portal's connection to a real guest."""

import asyncio
import json
import os
import random
import signal
import uuid

import psutil
import pytest

from hypervisor.agent.frames import (
    LARGE_WINDOW,
    MAX_CHUNK,
    MAX_STREAMS,
    TERMINAL_WINDOW,
    WINDOW,
    Kind,
)
from hypervisor.client.host import HostError
from hypervisor.client.streams import json_in
from hypervisor.protocol.messages import GIT_PORT, CommandSpec
from tests.support.host_daemon import confirmed_cgroup, kernel_of, report_of
from tests.support.streams import download_arguments, next_frame, read_to_end, read_until, upload_arguments
from tests.support.waiting import eventually

DATA = random.Random(1).randbytes(3 * WINDOW + 5)
OWNER = {"user_id": 1}

# Each connection's first line chooses what the server does.
SERVER = """
import socket, socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.readline() == b"echo\\n":
            while data := self.rfile.read1(65536):
                self.wfile.write(data)
            self.wfile.write(b"done")
        else:
            self.wfile.write(b"go on")
            self.request.shutdown(socket.SHUT_WR)
            open("heard", "wb").write(self.rfile.read())
socketserver.ThreadingTCPServer(("127.0.0.1", 3000), Handler).serve_forever()
"""


def scenario(test):
    """Runs an asynchronous test with a booted sandbox."""

    def run(host):
        asyncio.run(asyncio.wait_for(test(host, host.boot()), 240))

    run.__name__ = test.__name__
    return run


def process(line, **options):
    command = CommandSpec(id=uuid.uuid4(), argv=["bash", "-c", line], foreground=True, **options)
    return {"id": command.id, "command": command}


async def echo_of(stream, data):
    async def send():
        await stream.write(data)
        stream.end_input()

    return (await asyncio.gather(send(), read_to_end(stream)))[1]


async def restart(host, stream):
    await asyncio.to_thread(host.restart)
    with pytest.raises(HostError, match="went away"):
        await stream.ended()


def serve(host, spec):
    host.begin(spec, 'python3 -c "$SERVER"', env={"SERVER": SERVER})
    host.shell(spec, "until (: < /dev/tcp/127.0.0.1/3000) 2> /dev/null; do sleep 0.1; done")


def port(**changes):
    return {"host": "localhost", "port": 3000, "half_close": True} | changes


@scenario
async def test_a_process_passes_bytes_both_ways_whether_it_is_logged_or_not(host, spec):
    for operation, private in (("command", False), ("command", True), ("process", True)):
        options = process("cat; echo -n end >&2; exit 3", stdin=True, private=private)

        output, result = await echo_of(await host.open(spec, operation, **options), DATA)

        assert (output.replace(b"end", b""), len(output)) == (DATA.replace(b"end", b""), len(DATA) + 3)
        assert (result["exit_code"], result["output_bytes"]) == (3, len(DATA) + 3)
        if operation == "command":
            assert host.client.command(spec.sandbox_id, options["id"], wait_seconds=30).exit_code == 3
    commands = host.pool.sandboxes / str(spec.sandbox_id) / "commands"
    assert (
        len(list(commands.glob("*/command.json"))),
        len({log.parent for log in commands.glob("*/*.log")}),
    ) == (2, 1)


@scenario
async def test_no_kind_of_output_runs_more_than_a_window_ahead_of_its_reader(host, spec):
    host.shell(spec, "head -c 20M /dev/zero > big")
    streams = [
        (await host.open(spec, "command", **process("cat big")), WINDOW),
        (await host.open(spec, "process", **process("cat big")), WINDOW),
        (
            await host.open(spec, "download", window=LARGE_WINDOW, arguments=download_arguments("big")),
            LARGE_WINDOW,
        ),
    ]
    for stream, window in streams:
        received = 0
        while received < window:
            received += len((await stream.receive()).payload)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stream.receive(), 0.5)

        stream.acknowledge(received)
        assert received < window + MAX_CHUNK
        assert received + len((await read_to_end(stream)).output) == 20 * 2**20


@scenario
async def test_a_terminal_and_its_replay_outlast_the_daemon_and_leave_no_output_on_the_host(host, spec):
    options = process("exec bash --norc", terminal=(24, 80), private=True)
    again = {"id": options["id"], "window": TERMINAL_WINDOW, "grace_seconds": 900}
    first = await host.open(spec, "terminal", owner=OWNER, **options | again)
    await first.write(
        typed := b"echo before-$((6 * 7)); until [ -e go ]; do sleep 0.1; done; seq 200000; : > over\n"
    )
    await read_until(first, b"before-42")

    await restart(host, first)
    second = await host.open(spec, "terminal", **again)
    assert json_in(await second.opened())["input"] == len(typed)
    await read_until(second, b"before-42")
    second.close(for_good=False)

    # With nobody attached the program runs on, and only the end of its output is kept.
    await asyncio.to_thread(host.shell, spec, ": > go; until [ -e over ]; do sleep 0.1; done")
    third = await host.open(spec, "terminal", **again)
    gap = await next_frame(third)
    assert gap.kind == Kind.GAP
    assert 500_000 < len(await read_until(third, b"\n200000\r\n")) < 600_000

    fourth = await host.open(spec, "terminal", offset=-1, **again)
    with pytest.raises(HostError, match="taken it over"):
        await third.ended()
    fourth.resize(30, 100)
    await fourth.write_at(len(typed), b"stty size; sleep 0.5; exit 5\n")
    await read_until(fourth, b"30 100")
    fourth.close(for_good=False)

    (terminal,) = eventually(
        lambda: [t for t in report_of(host.client, spec).terminals if t.state != "running"]
    )
    assert (terminal.id, terminal.owner, terminal.exit_code) == (options["id"], OWNER, 5)
    for run_id in (uuid.uuid4(), spec.id):
        host.client.settle_terminal(run_id, terminal.id)
    assert not report_of(host.client, spec).terminals
    stored = [*host.directory.runs.rglob("*.json"), *host.pool.sandboxes.rglob("*.log")]
    assert not any(b"before-42" in path.read_bytes() for path in stored)


@scenario
async def test_a_command_on_a_terminal_is_logged_and_sees_the_end_of_its_input(host, spec):
    options = process("test -t 0 -a -t 1 && stty size && wc -c", stdin=True, terminal=(10, 50))

    output, result = await echo_of(await host.open(spec, "command", **options), b"no line end")

    assert (b"10 50\r\n" in output, output.endswith(b"11\r\n"), result["exit_code"]) == (True, True, 0)
    assert await asyncio.to_thread(host.output, spec, options["id"]) == output.decode().strip()


@scenario
async def test_each_direction_of_a_connection_ends_by_itself(host, spec):
    serve(host, spec)
    assert (
        await echo_of(await host.open(spec, "port", arguments=port()), b"echo\n" + DATA)
    ).output == DATA + b"done"

    listening = await host.open(spec, "port", arguments=port())
    await listening.write(b"listen\n")
    await read_until(listening, b"go on")
    assert (await next_frame(listening)).kind == Kind.OUTPUT_END
    assert report_of(host.client, spec).idle_seconds == 0
    await echo_of(listening, DATA)
    await asyncio.to_thread(
        host.shell, spec, f"until [ $(stat -c %s heard) = {len(DATA)} ]; do sleep 0.1; done"
    )

    whole = await host.open(spec, "port", arguments=port(half_close=False))
    await whole.write(b"listen\n")
    assert (await read_to_end(whole)).output == b"go on"
    with pytest.raises(HostError, match="Nothing answers at localhost:3001"):
        await (await host.open(spec, "port", arguments=port(port=3001))).opened()


@scenario
async def test_a_connection_resumes_after_the_daemon_is_killed(host, spec):
    serve(host, spec)
    options = {"id": uuid.uuid4(), "arguments": port(), "grace_seconds": 60}
    first = await host.open(spec, "port", **options)
    await first.write(b"echo\none two")
    await read_until(first, b"one two")

    await restart(host, first)

    second = await host.open(spec, "port", offset=4, **options)
    assert (await echo_of(second, b"echo\none two three")).output == b"two threedone"


@scenario
async def test_a_file_goes_up_and_down_across_a_restart_and_changes_only_at_its_end(host, spec):
    host.shell(spec, "echo old > file")
    options = {"id": uuid.uuid4(), "arguments": upload_arguments("file"), "grace_seconds": 60}
    first = await host.open(spec, "upload", **options)
    await first.write(DATA[:WINDOW])
    await first.drain()

    await restart(host, first)
    assert await asyncio.to_thread(host.shell, spec, "cat file") == "old"
    assert (await echo_of(await host.open(spec, "upload", **options), DATA)).result == {"size": len(DATA)}

    options = {"id": uuid.uuid4(), "arguments": download_arguments("file"), "grace_seconds": 60}
    first = await host.open(spec, "download", **options)
    beginning = (await first.receive()).payload
    await restart(host, first)
    rest = await read_to_end(await host.open(spec, "download", offset=len(beginning), **options))
    assert beginning + rest.output == DATA

    for start, length, expected in ((7, 10, DATA[7:17]), (-3, None, DATA[-3:]), (len(DATA) + 1, 5, b"")):
        part = download_arguments("file", start=start, length=length)
        assert (await read_to_end(await host.open(spec, "download", arguments=part))).output == expected


@scenario
async def test_an_upload_that_has_lost_its_beginning_never_replaces_the_file(host, spec):
    host.shell(spec, "echo old > file")
    only_the_end, only_the_rest = [
        await host.open(spec, "upload", arguments=upload_arguments("file")) for _ in "ab"
    ]
    only_the_end.end_input(1000)
    await only_the_rest.write_at(500, b"rest")

    for stream in (only_the_end, only_the_rest):
        with pytest.raises(HostError, match="interrupted"):
            await stream.ended()
    assert await asyncio.to_thread(host.shell, spec, "cat file") == "old"


@scenario
async def test_a_watch_follows_new_and_moved_folders_and_ends_with_its_own(host, spec):
    host.shell(spec, "mkdir -p top/old")
    watch = await host.open(spec, "watch", arguments={"path": "top", "recursive": True, "user": ""})
    await watch.opened()
    changes = []

    async def after(line, last):
        await asyncio.to_thread(host.shell, spec, f"cd top; {line}")
        lines = (await read_until(watch, json.dumps(f"/workspace/top/{last}").encode())).splitlines()
        changes.extend((c["type"], c["path"].removeprefix("/workspace/top")) for c in map(json.loads, lines))

    await after("mkdir -p new/deep; echo 1 > new/deep/a", "new/deep/a")
    await after("mv old renamed; touch 1", "1")
    await after("echo 2 > renamed/b; mv new ../outside; touch 2", "2")
    await after("rm ../outside/deep/a renamed/b; touch 3", "3")
    await asyncio.to_thread(host.shell, spec, "rm -r top")
    last = json.loads((await read_to_end(watch)).output.splitlines()[-1])

    expected = {("created", "/new/deep/a"), ("removed", "/old"), ("created", "/renamed"), ("removed", "/new")}
    assert set(changes) >= expected | {(kind, "/renamed/b") for kind in ("created", "modified", "removed")}
    assert ("removed", "/new/deep/a") not in changes
    assert last == {"type": "removed", "path": "/workspace/top", "is_folder": True}


@scenario
async def test_git_in_the_guest_reaches_a_listening_portal(host, spec):
    requests = host.client.git_connection_requests()
    line = f"exec 3<> /dev/tcp/127.0.0.1/{GIT_PORT}; echo question >&3; cat <&3"
    git = await host.open(spec, "process", **process(line))

    assert (await anext(requests)).run_id == spec.id
    connection = await host.open(spec, "git", arguments={"half_close": False})
    await read_until(connection, b"question\n")
    await echo_of(connection, b"answer")

    assert (await read_to_end(git)).output == b"answer"
    await requests.aclose()


@scenario
async def test_a_hung_guest_delays_no_other_and_past_the_limit_a_stream_is_refused(host, spec):
    other = await asyncio.to_thread(host.boot)
    os.kill(hung := kernel_of(confirmed_cgroup(host, spec)), signal.SIGSTOP)
    try:
        waiting = [await host.open(spec, "exists", arguments={"path": "/"}) for _ in range(MAX_STREAMS)]
        with pytest.raises(HostError, match="at most 2,048 streams"):
            await (await host.open(spec, "port", arguments=port())).opened()
        assert (
            await read_to_end(await host.open(other, "command", **process("echo quick")))
        ).output == b"quick\n"
        assert not any(stream.is_over for stream in waiting)
        for stream in waiting[1:]:
            stream.close(for_good=True)
    finally:
        os.kill(hung, signal.SIGCONT)

    assert (await read_to_end(waiting[0])).result == {"exists": True}
    assert (await read_to_end(await host.open(spec, "process", **process("echo again")))).output == b"again\n"


@scenario
async def test_input_that_is_sent_again_and_again_to_a_hung_guest_takes_no_memory(host, spec):
    stream = await host.open(spec, "command", **process("wc -c", stdin=True))
    await stream.opened()
    daemon, chunk = psutil.Process(host.process.pid), bytes(MAX_CHUNK)
    os.kill(hung := kernel_of(confirmed_cgroup(host, spec)), signal.SIGSTOP)
    try:
        before = daemon.memory_info().rss
        for _ in range(1000):
            await stream.write_at(0, chunk)
        await (await host.open(spec, "log", id=stream._spec.id)).opened()
        assert daemon.memory_info().rss - before < 20 * 2**20
    finally:
        os.kill(hung, signal.SIGCONT)

    stream.end_input()
    assert (await read_to_end(stream)).output == f"{MAX_CHUNK}\n".encode()
