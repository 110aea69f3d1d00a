"""A throwaway installation to measure, with authentication, billing and audit on."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from portal.installation import Installation
from sandglass import Client


@dataclass(frozen=True)
class Running:
    installation: Installation
    environment: dict[str, str]

    @property
    def client(self) -> Client:
        return Client(self.environment["SANDGLASS_URL"], self.environment["SANDGLASS_TOKEN"])


@contextmanager
def running(backend: str, **settings: str) -> Iterator[Running]:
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
        f"--backend={backend}",
    ]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=os.environ | settings) as up:
        try:
            assert up.stdout
            if not any("Ctrl-C" in line for line in up.stdout):
                sys.exit("Sandglass did not start.")
            owner = dict(line.split("=", 1) for line in installation.owner_env.read_text().splitlines())
            yield Running(installation, os.environ | owner)
        finally:
            up.terminate()
    shutil.rmtree(installation.path)
