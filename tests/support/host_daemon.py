"""A real host daemon, in a folder of its own and in a network namespace with no route out."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.support.processes import command_line, parent_of
from hypervisor.client.host import HostClient
from hypervisor.machines.cgroups import Cgroup
from hypervisor.protocol.messages import CommandSpec, PauseSpec, RunSpec, StreamSpec
from hypervisor.storage.directory import HostDirectory
from hypervisor.system.records import read_record
from portal.services.stores import is_listening
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.processes import processes_using
from tests.support.sites import Sites
from tests.support.streams import read_to_end
from tests.support.waiting import eventually
from tests.support.world import NAME_SERVER, WEB, World

BACKENDS = ["qemu", "gvisor"]
SMALL = {"vcpus": 1, "memory_mib": 2048}


def run_spec(sandbox_id=None, **changes):
    """Returns a spec for a new sandbox or, given a sandbox's id, for a later start of that sandbox."""
    spec = {
        "host_name": "box",
        "disk_gib": 5,
        "lease_seconds": 600,
        "may_create_disk": not sandbox_id,
        **SMALL,
    }
    return RunSpec(id=uuid.uuid4(), sandbox_id=sandbox_id or uuid.uuid4(), **spec | changes)


def report_of(client, spec):
    return next(run for run in client.report().runs if run.id == spec.id)


def wait_for_end(client, spec):
    return eventually(lambda: (report := report_of(client, spec)).state == "ended" and report, seconds=60)


def confirmed_cgroup(host, spec):
    """Returns the run's cgroup after checking its limits. A test must call this before it exhausts a resource."""
    cgroup = Cgroup(read_record(host.directory.runs / str(spec.id) / "cgroup.json"))
    memory = Path(cgroup.folders["memory"], "memory.max" if cgroup.is_v2 else "memory.limit_in_bytes")
    quota = Path(cgroup.folders["cpu"], "cpu.max" if cgroup.is_v2 else "cpu.cfs_quota_us")

    assert int(memory.read_text()) <= (spec.memory_mib + 512) * 2**20
    assert int(Path(cgroup.folders["pids"], "pids.max").read_text()) <= 3072
    assert int(quota.read_text().split()[0]) == spec.vcpus * 100_000
    assert kernel_of(cgroup)
    return cgroup


def kernel_of(cgroup):
    """Returns the id of the process that executes the guest: QEMU, or gVisor's kernel."""
    lines = {int(pid): command_line(pid) for pid in Path(cgroup.process_list).read_text().split()}
    return next(
        pid for pid, line in lines.items() if line.startswith(("/usr/bin/qemu-system", "runsc-sandbox"))
    )


class HostDaemon:
    def __init__(self, backend):
        self.backend = backend
        self.world = World()
        self.sites = Sites(self.world.outside, WEB)
        self.directory = HostDirectory(Path(tempfile.mkdtemp(prefix="sandglass-host-")))
        self.pool = self.directory.pool
        self.client = HostClient(str(self.directory.socket))
        self._argv = [*self.world.host.enter, sys.executable, "-m", "hypervisor", str(self.directory.path)]
        subprocess.run([*self._argv, "prepare", f"--backend={backend}"], env=PLAIN_ENVIRONMENT, check=True)

    def start(self, **environment):
        usual = {"SANDGLASS_DNS": NAME_SERVER, "SSL_CERT_FILE": str(self.sites.authority_file)}
        self.process = subprocess.Popen([*self._argv, "serve"], env=PLAIN_ENVIRONMENT | usual | environment)
        eventually(lambda: is_listening(self.directory.socket))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, **environment):
        self.kill()
        self.start(**environment)

    def remove(self):
        if self.process.poll() is not None:
            self.start()
        self.client.shut_down()
        self.process.terminate()
        self.process.wait()
        eventually(lambda: not processes_using(self.directory.path))
        assert not self.pool.path.is_mount()
        assert self.world.host.run("nft", "list", "tables") == ""
        assert "sg" not in self.world.host.run("ip", "-brief", "link")
        self.sites.close()
        self.world.close()
        shutil.rmtree(self.directory.path)

    def boot(self, sandbox_id=None, **changes):
        spec = run_spec(sandbox_id, **changes)
        report = self.client.start_run(spec)
        assert report.state == "running", report.detail
        return spec

    def pause(self, spec, **options):
        """Pauses the run, and settles it as a portal does."""
        report = self.client.pause_run(spec.id, PauseSpec(**options))
        assert (report.state, report.cause) == ("ended", "paused"), report.detail
        self.client.forget_run(spec.id)
        return report.pause

    def resume(self, paused, *, lost_because=""):
        spec = paused.model_copy(
            update={"id": uuid.uuid4(), "memory_from": "pause", "may_create_disk": False}
        )
        report = self.client.start_run(spec)
        assert (report.state, report.detail) == ("running", "")
        assert lost_because in report.memory_lost_because
        assert lost_because or not report.memory_lost_because, report.memory_lost_because
        return spec

    def begin(self, spec, line, **options):
        command = CommandSpec(id=uuid.uuid4(), argv=["/bin/bash", "-c", line], is_for_shell=True, **options)
        self.client.start_command(spec.id, command)
        return command.id

    def shell(self, spec, line, **options):
        """Runs a command that must succeed, and returns its output."""
        command_id = self.begin(spec, line, **options)
        report = self.client.command(spec.sandbox_id, command_id, wait_seconds=120)
        output = self.output(spec, command_id)
        assert report.exit_code == 0, f"{report.state}: {output}"
        return output

    def output(self, spec, command_id):
        async def read():
            return await read_to_end(await self.open(spec, "log", id=command_id, follow=False))

        # The caller may have an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, read()).result().output.decode().strip()

    async def open(self, spec, operation, data=b"", **options):
        """Opens a stream as a portal does, and returns without waiting for the guest."""
        place = {"sandbox_id": spec.sandbox_id, "run_id": spec.id}
        return await self.client.open_stream(StreamSpec(operation=operation, **place | options), data)

    def watchdog_of(self, spec):
        return parent_of(int((self.directory.runs / str(spec.id) / "machine.pid").read_text()))

    def clear(self):
        """Deletes every sandbox, and checks that nothing is left behind."""
        records = self.directory.runs.glob("*/cgroup.json")
        self._cgroups = [Path(folder) for path in records for folder in (read_record(path) or {}).values()]
        for run in self.client.report().runs:
            self.client.stop_run(run.id, keep_files=False)
            self.client.forget_run(run.id)
        for kind, folder in {
            "sandbox": self.pool.sandboxes,
            "drive": self.pool.drives,
            "snapshot": self.pool.snapshots,
        }.items():
            for path in folder.iterdir():
                getattr(self.client, f"delete_{kind}")(uuid.UUID(path.name))
        for path in self.pool.images.iterdir():
            self.client.delete_image(path.name)

        with contextlib.suppress(AssertionError):
            eventually(lambda: not self.leftovers())
        assert not self.leftovers()

    def leftovers(self):
        folders = (self.directory.runs, self.directory.warm, *self.pool.path.iterdir())
        processes = [command_line(pid) for folder in folders for pid in processes_using(folder)]
        files = [path for folder in folders for path in folder.iterdir()]
        loops = [
            path
            for path in Path("/sys/block").glob("loop*/loop/backing_file")
            if re.search(r"/(sandboxes|drives|drafts|stock)/", backing := _read(path))
            and str(self.directory.path) in backing
        ]
        ports = re.findall(
            r"box\d+", self.in_router("nft", "list", "ruleset") + self.in_router("ip", "-brief", "link")
        )
        return (
            self.proxies()
            + processes
            + files
            + loops
            + ports
            + [path for path in self._cgroups if path.exists()]
        )

    def proxies(self):
        """Returns the ids of the egress proxies' processes."""
        router, found = (self.directory.path / "network").stat(), []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if _read(process / "comm") == "sandglass-proxy\n" and os.path.samestat(
                    (process / "ns/net").stat(), router
                ):
                    found.append(int(process.name))
        return found

    def in_router(self, *argv):
        return subprocess.check_output(["nsenter", f"--net={self.directory.path}/network", *argv], text=True)


def _read(path):
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""
