"""gVisor's own releases, from a signed apt repository on loopback that stands in for gVisor's."""

import asyncio
import functools
import hashlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import threading
from email.utils import formatdate

import pytest

from hypervisor.backends import choice
from hypervisor.runtime import apt_sources
from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.gvisor_release import Repository
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import Runtime, RuntimeStore
from hypervisor.storage.directory import HostDirectory

CONTROL = "Package: runsc\nVersion: 20270101.0\nArchitecture: amd64\nMaintainer: tests\nDescription: runsc\n"


class StandIn:
    def __init__(self, folder, url):
        self.folder, self.url, self.served = folder, url, folder / "served"

    def gpg(self, *arguments):
        argv = ["gpg", "--homedir", self.folder, "--batch", "--passphrase=", "--pinentry-mode=loopback"]
        return subprocess.run([*argv, *arguments], check=True, capture_output=True, text=True).stdout

    def new_key(self, name):
        self.gpg("--quick-generate-key", f"{name}@example.com", "ed25519")
        return re.search(r"fpr:+(\w+)", self.gpg("--with-colons", "--list-keys", name))[1]

    def publish(self, runsc, *, signed_by):
        package, lists = self.folder / "package", self.served / "dists/release"
        files = {"DEBIAN/control": CONTROL.encode(), "usr/bin/runsc": runsc, "usr/bin/gvisor-bin/helper": b""}
        for name, content in files.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_bytes(content)
            (package / name).chmod(0o755)
        (lists / "main/binary-amd64").mkdir(parents=True, exist_ok=True)
        subprocess.run(["dpkg-deb", "-Znone", "--build", package, self.served / "runsc.deb"], check=True)

        digest, size = measure((self.served / "runsc.deb").read_bytes())
        index = f"{CONTROL}Filename: runsc.deb\nSHA256: {digest}\nSize: {size}\n"
        (lists / "main/binary-amd64/Packages").write_text(index)
        digest, size = measure(index.encode())
        head = f"Suite: release\nDate: {formatdate(usegmt=True)}\nArchitectures: amd64\nComponents: main\n"
        (lists / "Release").write_text(f"{head}SHA256:\n {digest} {size} main/binary-amd64/Packages\n")
        self.gpg("--yes", "-u", signed_by, "-o", lists / "InRelease", "--clearsign", lists / "Release")
        (self.served / "archive.key").write_text(self.gpg("--armor", "--export"))

    def trusting(self, fingerprint):
        return Repository(self.url, f"{self.url}/archive.key", fingerprint)


def measure(content):
    return hashlib.sha256(content).hexdigest(), len(content)


@pytest.fixture
def stand_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpg")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield StandIn(folder, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    subprocess.run(["gpgconf", "--homedir", folder, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A host that reaches the internet directly, with a runtime of its own."""
    real, own = ensure_runtime(RuntimeStore(), Recipe()), Runtime(tmp_path / "runtime")
    own.directory.mkdir()
    for path in (real.tree, real.boot, real.programs):
        (own.directory / path.name).symlink_to(path)
    monkeypatch.setattr(HostDirectory, "current_runtime", lambda self: own)
    monkeypatch.setattr(choice, "is_behind_mirror", lambda: False)
    (directory := HostDirectory(tmp_path)).choose(backend="gvisor")
    return directory


def choose(directory, repository):
    words = asyncio.run(choice.choose_runsc(directory, repository))
    return words, choice.load_backend(directory).runsc


def test_a_signed_release_that_boots_is_used_unless_the_operator_says_otherwise(
    directory, stand_in, monkeypatch
):
    runtime, key = directory.current_runtime(), stand_in.new_key("releases")
    stand_in.publish(runtime.debians_runsc.read_bytes(), signed_by=key)

    words, runsc = choose(directory, stand_in.trusting(key))

    assert (words, runsc) == ("gVisor's own release", runtime.gvisor_release / "usr/bin/runsc")
    assert runsc.with_name("gvisor-bin").is_dir()
    monkeypatch.setenv("SANDGLASS_RUNSC", "debian")
    assert choose(directory, stand_in.trusting(key))[1] == runtime.debians_runsc


def test_a_release_that_is_forged_or_does_not_boot_is_refused(directory, stand_in):
    runtime, key, other = (
        directory.current_runtime(),
        stand_in.new_key("releases"),
        stand_in.new_key("forger"),
    )

    def cause():
        words, runsc = choose(directory, stand_in.trusting(key))
        assert words.startswith("Debian's")
        assert runsc == runtime.debians_runsc
        return words

    assert "key could not be fetched" in cause()
    stand_in.publish(b"#!/bin/sh\necho too new >&2", signed_by=other)
    assert "is not signed" in cause()
    stand_in.publish(b"#!/bin/sh\necho too new >&2", signed_by=key)
    assert "no guest boots with that (too new" in cause()
    shutil.rmtree(stand_in.served)
    assert "no guest boots" in cause()


def test_a_host_behind_a_mirror_asks_nobody(directory, monkeypatch):
    monkeypatch.setattr(choice, "is_behind_mirror", lambda: True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"

        assert "from a mirror" in choose(directory, Repository(url, url, "0" * 40))[0]

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("source", "address", "more", "is_behind"),
    [
        ("http://ftp.de.debian.org/debian", "141.76.2.4", {}, False),
        ("http://ftp.de.debian.org/debian", "10.0.0.7", {}, True),
        ("http://ftp.de.debian.org/debian", "203.0.113.7", {}, True),
        ("https://packages.example.com/debian", "141.76.2.4", {}, True),
        ("http://ftp.de.debian.org/debian", "141.76.2.4", {"https_proxy": "http://proxy:3128"}, True),
        ("http://ftp.de.debian.org/debian", "141.76.2.4", {"SANDGLASS_DEBIAN_MIRROR": "http://m/"}, True),
        (None, "141.76.2.4", {}, True),
    ],
)
def test_only_the_distributions_own_servers_are_no_mirror(monkeypatch, source, address, more, is_behind):
    monkeypatch.setattr(os, "environ", more)
    monkeypatch.setattr(apt_sources, "apt_options", list)
    monkeypatch.setattr(apt_sources, "_mirror_labelled", {"Debian": source}.get)
    monkeypatch.setattr(socket, "gethostbyname", lambda name: address)

    assert apt_sources.is_behind_mirror() == is_behind
