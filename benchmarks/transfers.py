"""Measures files and forwarded connections under gVisor, compared with OpenSSH on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.support.baselines import OpenSsh, free_port, openssh
from benchmarks.support.comparison import Comparison, Probe, interleave, timed
from benchmarks.support.installation import CLI, RunningInstallation, running
from sandglass import Sandbox

GIGABYTE = 10**9
BULK_TARGET = 1.3
PORT = 3000

# It answers each connection's one request, and then closes the connection.
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])), backlog=2048)
print("listening", flush=True)
while True:
    with server.accept()[0] as connection:
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello")
"""


def bulk() -> Iterator[Comparison]:
    """Sandglass's upload is on disk when `cp` returns, so the time of `scp` includes a `sync` of its file."""
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:
        source, there, back = (str(ssh.folder / name) for name in ("source", "there", "back"))
        Path(source).write_bytes(os.urandom(GIGABYTE))
        line, inside = "dd if=/dev/zero bs=1MB count=1000 status=none", f"{box.name}:file"
        up, down = (
            ssh.argv(source, f"peer:{there}", program="scp"),
            ssh.argv(f"peer:{there}", back, program="scp"),
        )
        for name, baseline, ours, theirs in (
            ("1 GB of output", "`ssh`", ["exec", box.name, "--", line], [ssh.argv("peer", line)]),
            ("1 GB file up", "`scp`, then `sync`", ["cp", source, inside], [up, ["sync", there]]),
            ("1 GB file down", "`scp`", ["cp", inside, back], [down]),
        ):
            samples = interleave(
                _after_sync(live.timer_of([CLI, "sandboxes", *ours]), back),
                _after_sync(live.timer_of(*theirs), back),
                rounds=5,
            )
            yield Comparison(f"{name}, gVisor", baseline, BULK_TARGET, *samples)


def small_file() -> Iterator[Comparison]:
    content = os.urandom(1000)
    with running("gvisor") as live, openssh() as ssh, Sandbox.create(client=live.client) as box:

        def ours() -> None:
            box.upload("small", content)
            assert box.download("small") == content

        live.wait_until_quiet()
        with _sftp(ssh, content, flush=False) as plain, _sftp(ssh, content, flush=True) as flushed:
            samples = interleave(lambda: timed(ours), plain, rounds=200)
            durable = interleave(lambda: timed(ours), flushed, rounds=200)

    measure = "SDK write and read of a 1 KB file"
    yield Comparison(measure, "`sftp` on an open session", 3, *samples)
    yield Comparison(measure, "The same with `put -f`, which flushes the file too", None, *durable)


def forward() -> Iterator[Comparison]:
    with (
        running("gvisor") as live,
        openssh() as ssh,
        Sandbox.create(client=live.client) as box,
        ExitStack() as stack,
    ):
        ours = stack.enter_context(forwarded(live, box, SERVER))
        served, theirs = free_port(), free_port()
        server = stack.enter_context(started([sys.executable, "-c", SERVER, str(served)]))
        assert server.stdout
        server.stdout.readline()
        stack.enter_context(started(ssh.argv("-N", f"-L{theirs}:127.0.0.1:{served}", "peer")))
        live.wait_until_quiet()
        time.sleep(1)
        samples = interleave(lambda: request_to(ours), lambda: request_to(theirs), rounds=300)
    yield Comparison("A request on a new forwarded connection", "`ssh -L`", 2, *samples)


@contextmanager
def forwarded(live: RunningInstallation, box: Sandbox, server: str) -> Iterator[int]:
    """Starts a server in the sandbox, and yields the local port that the CLI forwards to it."""
    next(iter(box.exec(["python3", "-c", server, str(PORT)], background=True)))
    with started([CLI, "sandboxes", "forward", box.name, f"0:{PORT}"], live.environment) as forwarder:
        assert forwarder.stdout
        yield int(re.findall(r":(\d+) forwards", forwarder.stdout.readline())[0])


def request_to(port: int) -> float:
    time.sleep(0.01)
    began = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        answer = connection.recv(4096)
        seconds = time.perf_counter() - began
    assert answer.endswith(b"hello")
    return seconds


def _after_sync(probe: Probe, leftover: str) -> Probe:
    """Neither side pays for the other's writes, or for replacing the last download."""

    def sample() -> float:
        Path(leftover).unlink(missing_ok=True)
        os.sync()
        return probe()

    return sample


@contextmanager
def _sftp(ssh: OpenSsh, content: bytes, *, flush: bool) -> Iterator[Probe]:
    local, remote, back = (ssh.folder / name for name in ("local", "remote", "back"))
    local.write_bytes(content)
    # `version` needs no round trip, and its answer marks the end of the commands before it.
    commands = f"@put {'-f' * flush} {local} {remote}\n@get {remote} {back}\n@version\n"

    with started(ssh.argv("-q", "-b", "-", "peer", program="sftp")) as sftp:

        def exchange() -> None:
            assert sftp.stdin
            assert sftp.stdout
            sftp.stdin.write(commands)
            while "protocol version" not in (line := sftp.stdout.readline()):
                assert line

        exchange()
        assert back.read_bytes() == content
        yield lambda: timed(exchange)


@contextmanager
def started(argv: list[str], environment: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, bufsize=1, env=environment
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
