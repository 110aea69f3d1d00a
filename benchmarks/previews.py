"""Measures previews under gVisor: a small request compared with `ssh -L`, and memory under slow readers."""

import http.client
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

from benchmarks.support.baselines import free_port, openssh
from benchmarks.support.comparison import Comparison, Probe, interleave, timed
from benchmarks.support.installation import running
from benchmarks.support.processes import megabytes_of
from benchmarks.transfers import started
from sandglass import Sandbox
from tests.support.previews import SERVER, serve

PORT = 3000
READERS, READING_SECONDS = 500, 60


def small_request() -> Iterator[Comparison]:
    """The same server runs in the sandbox and on the host. The preview is private, and each request has a token."""
    with (
        running("gvisor") as live,
        openssh() as ssh,
        Sandbox.create(client=live.client) as box,
        ExitStack() as stack,
    ):
        serve(box, PORT)
        url, served, to_host, to_guest = urlsplit(box.expose(PORT).url), free_port(), free_port(), free_port()
        headers = {"Host": url.netloc, "Sandglass-Token": live.environment["SANDGLASS_TOKEN"]}
        server = stack.enter_context(started([sys.executable, "-c", SERVER, str(served)]))
        assert server.stdout
        server.stdout.readline()

        live.client.add_ssh_key((ssh.folder / "user.pub").read_text())
        gateway = [f"-oPort={live.client.ssh_gateway().port}", f"-oUser={box.name}"]
        stack.enter_context(started(ssh.argv("-N", f"-L{to_host}:127.0.0.1:{served}", "peer")))
        stack.enter_context(started(ssh.argv(*gateway, "-N", f"-L{to_guest}:localhost:{PORT}", "peer")))
        live.wait_until_quiet()
        time.sleep(2)

        for connection, is_kept in (("an open connection", True), ("a new connection", False)):
            for baseline, port in (("the same sandbox", to_guest), ("OpenSSH on the host", to_host)):
                with (
                    _requests(url.port, headers, is_kept) as ours,
                    _requests(port, headers, is_kept) as theirs,
                ):
                    samples = interleave(ours, theirs, rounds=300)
                yield Comparison(
                    f"A small preview request on {connection}", f"`ssh -L` to {baseline}", 2, *samples
                )


@contextmanager
def _requests(port: int | None, headers: dict[str, str], is_kept: bool) -> Iterator[Probe]:
    def ask() -> None:
        connection.request("GET", "/page", headers=headers)
        assert b"The app" in connection.getresponse().read()

    def sample() -> float:
        if not is_kept:
            connection.close()
        time.sleep(0.01)
        return timed(ask)

    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        yield sample


def slow_readers() -> Iterator[Comparison]:
    """Each reader takes 16 KB a second of an endless response. Memory is that of the three services on its way."""
    with running("gvisor") as live, Sandbox.create(client=live.client) as box, ExitStack() as stack:
        serve(box, PORT)
        url = urlsplit(box.expose(PORT, public=True).url)
        services = [
            live.process_with(words) for words in ("portal.server.daphne", "portal.gateway", " serve ")
        ]
        live.wait_until_quiet()
        before = megabytes_of(services)

        readers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", url.port), 60)) for _ in range(READERS)
        ]
        for reader in readers:
            reader.sendall(f"GET /large?megabytes=10000 HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
        assert all(reader.recv(16_000).startswith(b"HTTP/1.1 200") for reader in readers)

        samples = []
        for _ in range(READING_SECONDS):
            assert all(reader.recv(16_000) for reader in readers)
            time.sleep(1)
            samples.append(megabytes_of(services))

    measure, early, late = (
        f"The services' memory after a minute of {READERS} slow readers",
        samples[10:20],
        samples[-10:],
    )
    yield Comparison(measure, "After 15 seconds", 1.05, late, early, "MB")
    yield Comparison(measure, "Before they came", None, late, [before], "MB")
