"""The baselines that Sandglass is compared with: OpenSSH on loopback, bare `runsc`, and a cold boot."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.support.installation import RunningInstallation
from benchmarks.support.processes import descendants_of, megabytes_of
from hypervisor.backends.base import Machine, MachineSize
from hypervisor.backends.choice import load_backend
from hypervisor.machines.watchdog import Watchdog
from hypervisor.storage.disks import create_disk

SSHD = "/usr/sbin/sshd"


@dataclass(frozen=True)
class OpenSsh:
    folder: Path

    def argv(self, *words: str, program: str = "ssh", multiplexed: bool = False) -> list[str]:
        control = self.folder / "control" if multiplexed else "none"
        return [program, "-F", str(self.folder / "ssh_config"), f"-oControlPath={control}", *words]


@contextmanager
def openssh() -> Iterator[OpenSsh]:
    """Runs a private SSH server with throwaway keys and an empty home. The client knows the server as `peer`."""
    if not os.path.exists(SSHD):
        sys.exit("This benchmark compares with OpenSSH's server. Install it: apt-get install openssh-server")

    with tempfile.TemporaryDirectory(prefix="sandglass-ssh-") as name:
        ssh = OpenSsh(Path(name))
        _configure(ssh.folder)
        os.makedirs("/run/sshd", exist_ok=True)
        with _in_background([SSHD, "-D", "-f", f"{name}/sshd_config"]):
            _wait_for(ssh.folder / "sshd.pid")
            with _in_background(ssh.argv("-MN", "peer", multiplexed=True)):
                _wait_for(ssh.folder / "control")
                yield ssh


@contextmanager
def bare_runsc(live: RunningInstallation, *argv: str) -> Iterator[list[str]]:
    """The command line that runs `argv` in the same image and `runsc`, with no disk, network or cgroup."""
    runtime = live.installation.host.current_runtime()
    with tempfile.TemporaryDirectory(prefix="sandglass-runsc-") as name:
        process = {"args": argv, "env": ["PATH=/usr/bin"], "cwd": "/", "user": {"uid": 0, "gid": 0}}
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": str(runtime.tree), "readonly": True},
            "process": process,
        }
        Path(name, "config.json").write_text(json.dumps(config))
        options = [f"--root={name}/state", "--network=none", "--ignore-cgroups"]
        yield [str(runtime.programs / "usr/bin/runsc"), *options, "run", f"--bundle={name}", uuid.uuid4().hex]


def cold_boot(
    live: RunningInstallation, machine_size: MachineSize, *, rest_seconds: float = 0
) -> tuple[float, float]:
    """Boots a bare microVM. Returns the seconds until its agent answers, and its megabytes after `rest_seconds`."""

    async def boot(folder: Path) -> tuple[float, float]:
        backend, runtime = load_backend(live.installation.host), live.installation.host.current_runtime()
        disk = create_disk(folder, size_gib=20, backend=backend.name, image_id=runtime.id)
        watchdog, began = Watchdog(folder), time.perf_counter()
        link = await backend.boot_cold(
            Machine(runtime, machine_size, disk.path), watchdog, time.monotonic() + 120
        )
        seconds = time.perf_counter() - began

        await asyncio.sleep(rest_seconds)
        megabytes = megabytes_of([watchdog.machine_pid(), *descendants_of(watchdog.machine_pid())])
        link.close()
        await watchdog.destroy("stopped")
        return seconds, megabytes

    with tempfile.TemporaryDirectory() as name:
        return asyncio.run(boot(Path(name)))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _configure(folder: Path) -> None:
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = free_port()

    server = [f"ListenAddress 127.0.0.1:{port}", f"HostKey {folder}/host", f"PidFile {folder}/sshd.pid"]
    server += [f"AuthorizedKeysFile {folder}/user.pub", "AuthenticationMethods publickey", "StrictModes no"]
    server += [f"SetEnv HOME={folder}", "Subsystem sftp internal-sftp", "PrintMotd no", "PrintLastLog no"]
    client = ["Hostname 127.0.0.1", f"Port {port}", f"IdentityFile {folder}/user", "LogLevel ERROR"]
    client += [f"UserKnownHostsFile {folder}/known", "StrictHostKeyChecking accept-new", "BatchMode yes"]
    (folder / "sshd_config").write_text("\n".join(server) + "\n")
    (folder / "ssh_config").write_text("\n".join(client) + "\n")


@contextmanager
def _in_background(argv: list[str]) -> Iterator[None]:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def _wait_for(path: Path) -> None:
    deadline = time.monotonic() + 10
    while not path.exists():
        if time.monotonic() > deadline:
            sys.exit("OpenSSH did not start.")
        time.sleep(0.02)
