"""A throwaway installation to measure, with authentication, billing and audit on."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.processes import command_line, descendants_of
from hypervisor.api.client import HostClient
from hypervisor.backends.protocol import Shape
from portal.installation import Installation
from sandglass import Client

SIZE, SHAPE = "2vcpu-8gb", Shape(vcpus=2, memory_mib=8192)
OVERCOMMITTED = {"SANDGLASS_CPU_OVERCOMMIT": "50", "SANDGLASS_MEMORY_OVERCOMMIT": "20"}


@dataclass(frozen=True)
class Running:
    installation: Installation
    environment: dict[str, str]
    pid: int

    @property
    def client(self) -> Client:
        return Client(self.environment["SANDGLASS_URL"], self.environment["SANDGLASS_TOKEN"])

    @functools.cached_property
    def host(self) -> HostClient:
        return HostClient(str(self.installation.host.socket))

    def wait_for_stock(self) -> None:
        """Until the host has nothing left to make or clear away, so that neither side is measured beside that."""
        while (report := self.host.report()).stock_ready != report.stock_wanted or any(
            run.state != "running" for run in report.runs
        ):
            time.sleep(0.1)

    def manage(self, *arguments: str) -> str:
        argv = [sys.executable, "-m", "portal", *arguments, f"--data={self.installation.path}"]
        return subprocess.check_output(argv, text=True)

    @contextmanager
    def browser(self) -> Iterator[httpx.Client]:
        """Signed in as the owner."""
        with httpx.Client(base_url=self.environment["SANDGLASS_URL"], timeout=600, trust_env=False) as http:
            http.get(self.manage("sign-in-link", "owner@localhost").strip())
            yield http

    def process_with(self, words: str) -> int:
        """One of the installation's own, by its command line."""
        return next(pid for pid in descendants_of(self.pid) if words in command_line(pid))


@contextmanager
def running(backend: str | None, **settings: str) -> Iterator[Running]:
    """Without a backend it has no host."""
    if os.geteuid():
        sys.exit("The benchmarks boot machines themselves, for comparison. Run them as root.")

    installation = Installation(Path(tempfile.mkdtemp(prefix="sandglass-benchmark-")))
    argv = [
        sys.executable,
        "-m",
        "portal",
        "up",
        f"--data={installation.path}",
        "--port=0",
        "--ssh-port=0",
        f"--backend={backend}" if backend else "--no-host",
    ]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=os.environ | settings) as up:
        try:
            assert up.stdout
            if not any("Ctrl-C" in line for line in up.stdout):
                sys.exit("Sandglass did not start.")
            owner = dict(line.split("=", 1) for line in installation.owner_env.read_text().splitlines())
            yield Running(installation, os.environ | owner, up.pid)
        finally:
            up.terminate()
    shutil.rmtree(installation.path)
