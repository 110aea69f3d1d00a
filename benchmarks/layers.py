"""Shows where a command, a connection and a small file spend their time, by leaving out one layer after another."""

import asyncio
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from uuid import UUID, uuid4

import psycopg

from benchmarks.support.comparison import Comparison, Probe, interleave, timed
from benchmarks.support.installation import RunningInstallation, running
from benchmarks.transfers import PORT, SERVER, forwarded, request_to, started
from hypervisor.agent.frames import Kind
from hypervisor.protocol.messages import CommandSpec, StreamSpec
from sandglass import Sandbox

ROUNDS = 200
# Each process has gone back to sleep by then, as it would have between a user's requests.
PAUSE_SECONDS = 0.01
CONTENT = bytes(1000)

# The work that each request asks of the guest, done there by a plain program.
_IN_THE_GUEST = """
import os, socket, sys, time
def command():
    os.waitpid(os.posix_spawn("/usr/bin/true", ["true"], os.environ), 0)
def connection():
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"GET")
        connection.recv(4096)
def file():
    new, folder = os.open("new", os.O_WRONLY | os.O_CREAT), os.open(".", os.O_RDONLY)
    os.write(new, bytes(1000))
    os.fsync(new)
    os.rename("new", "plain")
    os.fsync(folder)
    os.closerange(new, folder + 1)
    with open("plain", "rb") as plain:
        plain.read()
for _ in range(int(sys.argv[2])):
    time.sleep(0.01)
    began = time.perf_counter()
    globals()[sys.argv[3]]()
    print(time.perf_counter() - began)
"""
# With no port to pass its input on to, this echoes it.
_RELAY = """
import asyncio, socket, sys
async def main():
    server, loop = socket.create_server(("127.0.0.1", 0)), asyncio.get_running_loop()
    print(server.getsockname()[1], flush=True)
    near = server.accept()[0]
    far = socket.create_connection(("127.0.0.1", int(sys.argv[1]))) if sys.argv[1:] else near
    for source, target in ((near, far), (far, near)):
        loop.add_reader(source, lambda source=source, target=target: target.send(source.recv(100)))
    await asyncio.Event().wait()
asyncio.run(main())
"""


def streams() -> Iterator[Comparison]:
    with (
        running("gvisor") as live,
        Sandbox.create(client=live.client) as box,
        forwarded(live, box, SERVER) as port,
        asyncio.Runner() as runner,
    ):
        live.wait_until_quiet()
        host = _Host(live, box, runner)

        def file() -> None:
            box.upload("small", CONTENT)
            box.download("small")

        for name, whole, direct in (
            ("command", _paused(lambda: box.exec("true")), host.command),
            ("connection", lambda: request_to(port), host.connection),
            ("file", _paused(file), host.file),
        ):
            ours, theirs, inside = list[float](), list[float](), list[float]()
            for _ in range(10):
                for _ in range(ROUNDS // 10):
                    ours.append(_paused(direct)())
                    theirs.append(whole())
                argv = ["python3", "-c", _IN_THE_GUEST, str(PORT), str(ROUNDS // 10), name]
                inside += map(float, box.exec(argv).stdout.split())
            yield Comparison(f"A {name}, from the host daemon on", "The whole request", None, ours, theirs)
            yield Comparison(
                f"A {name}, in the guest without Sandglass", "The whole request", None, inside, theirs
            )

        yield from _fixed_costs(live, _paused(lambda: box.exec("true")))


def _fixed_costs(live: RunningInstallation, command: Probe) -> Iterator[Comparison]:
    """Measures what any request pays for an audit row on disk, and for waking each process on its way."""
    with psycopg.connect(live.installation.private_database_url, autocommit=True) as database:
        database.execute("CREATE TABLE scratch (number integer)")
        commit = _paused(lambda: database.execute("INSERT INTO scratch VALUES (1)"))
        yield Comparison(
            "A commit in PostgreSQL", "A whole command", None, *interleave(commit, command, ROUNDS)
        )

    with ExitStack() as stack:
        port: list[str] = []
        for _ in range(4):
            relay = stack.enter_context(started([sys.executable, "-c", _RELAY, *port]))
            assert relay.stdout
            port = [relay.stdout.readline()]
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", int(port[0]))))
        echo = _paused(lambda: (connection.send(b"x"), connection.recv(1)))
        samples = interleave(echo, command, ROUNDS)
    yield Comparison("A byte's echo through four empty asyncio processes", "A whole command", None, *samples)


class _Host:
    """Makes each request directly to the host daemon, as the portal would."""

    def __init__(self, live: RunningInstallation, box: Sandbox, runner: asyncio.Runner) -> None:
        self._client, self._runner = live.host, runner
        (run,) = live.host.report().runs
        self._place: dict[str, Any] = {"sandbox_id": UUID(box.id), "run_id": run.id}

    def command(self) -> None:
        command = CommandSpec(id=uuid4(), argv=["/bin/bash", "-c", "--", "true"], foreground=True)
        self._use("command", id=command.id, command=command)

    def connection(self) -> None:
        arguments = {"host": "localhost", "port": PORT, "half_close": True}
        self._use("port", b"GET", until=Kind.STDOUT, arguments=arguments)

    def file(self) -> None:
        file = {"path": "small", "user": "", "start": 0}
        finish = {"operation": "finish_upload", "mode": 0, "replaces": ""}
        upload = {"upload": uuid4().hex, "discards_if_interrupted": True, "finish": finish}
        self._use("upload", CONTENT, arguments=file | upload)
        self._use("download", arguments=file | {"length": None, "version": ""})

    def _use(self, operation: str, data: bytes = b"", until: Kind = Kind.EXIT, **options: Any) -> None:
        async def use() -> None:
            stream = await self._client.open_stream(StreamSpec(operation=operation, **self._place, **options))
            if data:
                await stream.write(data)
                stream.end_input()
            while (await stream.receive()).kind != until:
                pass
            stream.close(for_good=True)

        self._runner.run(use())


def _paused(action: Callable[[], object]) -> Probe:
    def sample() -> float:
        time.sleep(PAUSE_SECONDS)
        return timed(action)

    return sample
