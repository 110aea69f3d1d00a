"""A throwaway installation to measure, with authentication, billing and audit on."""

import compileall
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

import sandglass
from benchmarks.support.comparison import Probe, timed
from benchmarks.support.processes import command_line, descendants_of
from hypervisor.backends.base import MachineSize
from hypervisor.client.host import HostClient
from portal.installation import Installation
from sandglass import Client

SIZE, MACHINE_SIZE = "2vcpu-8gb", MachineSize(vcpus=2, memory_mib=8192)
CLI = str(Path(sys.executable).with_name("sandglass"))
OVERCOMMITTED = {"SANDGLASS_CPU_OVERCOMMIT": "50", "SANDGLASS_MEMORY_OVERCOMMIT": "20"}


@dataclass(frozen=True)
class RunningInstallation:
    installation: Installation
    environment: dict[str, str]
    pid: int

    @property
    def client(self) -> Client:
        return Client(self.environment["SANDGLASS_URL"], self.environment["SANDGLASS_TOKEN"])

    @functools.cached_property
    def host(self) -> HostClient:
        return HostClient(str(self.installation.host.socket))

    def wait_until_quiet(self) -> None:
        """Waits until the warm pools are full and no machine is starting or stopping, so that the host is quiet."""
        deadline = time.monotonic() + 900
        while time.monotonic() < deadline:
            report = self.host.report()
            ready, target = report.warm_pool_ready, report.warm_pool_target
            if (ready.machines, ready.blank_disks) == (target.machines, target.blank_disks) and all(
                run.state == "running" for run in report.runs
            ):
                return
            time.sleep(0.1)
        sys.exit("The warm pools did not fill. The machine may be short of memory or disk.")

    @contextmanager
    def without_sweeps(self) -> Iterator[None]:
        os.kill(beat := self.process_with("--scheduler"), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(beat, signal.SIGCONT)

    def timer_of(self, *programs: list[str]) -> Probe:
        """Times these programs, one after the other."""

        def run() -> None:
            for argv in programs:
                subprocess.check_call(
                    argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=self.environment
                )

        return lambda: timed(run)

    def manage(self, *arguments: str) -> str:
        argv = [sys.executable, "-m", "portal", *arguments, f"--data={self.installation.path}"]
        return subprocess.check_output(argv, text=True)

    @contextmanager
    def browser(self) -> Iterator[httpx.Client]:
        """An HTTP client that is signed in as the owner."""
        with httpx.Client(base_url=self.environment["SANDGLASS_URL"], timeout=600, trust_env=False) as http:
            link = self.manage("sign-in-link", "owner@localhost").strip()
            token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', http.get(link).text)[0]
            http.post(link, data={"csrfmiddlewaretoken": token})
            yield http

    def process_with(self, words: str) -> int:
        """The id of the installation's process that has `words` in its command line."""
        return next(pid for pid in descendants_of(self.pid) if words in command_line(pid))


@contextmanager
def running(backend: str | None, **settings: str) -> Iterator[RunningInstallation]:
    """Runs a temporary installation. With no backend, the installation has no host."""
    if os.geteuid():
        sys.exit("The benchmarks boot machines themselves, for comparison. Run them as root.")

    # An installer compiles the client, while a checkout may have no bytecode or stale bytecode.
    compileall.compile_dir(Path(sandglass.__file__).parent, quiet=1)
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
            yield RunningInstallation(installation, os.environ | owner, up.pid)
        finally:
            up.terminate()
            up.wait()
            shutil.rmtree(installation.path)
