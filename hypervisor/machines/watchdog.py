"""The daemon's handle on a watchdog process, which the daemon either launched or found running.

The watchdog holds the only reading end of a FIFO in the run's directory. The FIFO shows which run the
watchdog belongs to and whether it is alive, without a process id that could go stale.
"""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypervisor.machines.cgroups import ORDINARY_WEIGHT, Cgroup, Limits
from hypervisor.machines.spawner import Spawner
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import EndCause
from hypervisor.system.records import read_record, write_record

HALT_SECONDS = 30

_spawner = Spawner([sys.executable, "-I", "-S", Path(__file__).with_name("spawner_process.py")])


@dataclass(frozen=True)
class Launcher:
    """What sets up a machine's mounts and names its program. See `containment.fork_machine`."""

    module: str
    plan: dict[str, Any]
    # The flags of the namespaces that it gets apart from those for mounts and processes.
    namespaces: int = 0


@dataclass(frozen=True)
class End:
    cause: EndCause
    at: float


class Watchdog:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._control: int | None = None
        self._gone = asyncio.Event()
        self._gone.set()
        record = read_record(directory / "cgroup.json")
        self.cgroup = Cgroup(record) if record else None

    @property
    def _fifo(self) -> Path:
        """The control FIFO. A new daemon finds running watchdogs by this name."""
        return self.directory / "orders"

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    def launch(
        self,
        launcher: Launcher,
        *,
        deadline: float,
        limits: Limits,
        disks: Sequence[Path],
        inherited: Sequence[int] = (),
        drives: Sequence[int] = (),
        lends_memory: bool = False,
        streams: Sequence[int] = (),
        signalled: bytes = b"",
    ) -> None:
        """Runs a machine until `deadline` on the monotonic clock.

        `drives` are loop devices. The watchdog keeps them open until the end, and records their traffic. With
        `lends_memory`, a machine at its memory limit is asked to kill a process, instead of being killed
        itself. `streams` take the console's place as the standard input and output. Orders then go as signals, to
        the process whose command line begins with `signalled`.
        """
        for leftover in (self._fifo, self.directory / "end.json"):
            leftover.unlink(missing_ok=True)
        os.mkfifo(self._fifo, 0o600)

        # The cgroup is recorded before it is created, so that a crash cannot leak it.
        self.cgroup = Cgroup.plan(f"sandglass-{os.urandom(8).hex()}")
        write_record(self.directory / "cgroup.json", self.cgroup.folders, durable=False)
        self.cgroup.create(limits)

        reader = os.open(self._fifo, os.O_RDWR)
        plan = {
            "directory": self.directory,
            "launcher": vars(launcher),
            "deadline": deadline,
            "halt_seconds": HALT_SECONDS,
            "disks": disks,
            "control": reader,
            "cgroup_join_files": self.cgroup.join_files,
            "cgroup_processes": self.cgroup.process_list,
            "inherited": inherited,
            "drives": drives,
            "streams": streams,
            "signalled": signalled.decode(),
            "memory_loan": lends_memory and (self.cgroup.folders["memory"], limits.memory_mib * 2**20),
        }
        try:
            _spawner.spawn(plan, list({reader, *inherited, *drives, *streams}))
            self.find()
        finally:
            os.close(reader)

    def find(self) -> bool:
        """Connects to the directory's watchdog, and returns whether that watchdog is alive."""
        try:
            self._control = os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False

        self._gone.clear()
        # A FIFO's writing end polls as readable only on an error, which means that the watchdog has closed its end.
        asyncio.get_running_loop().add_reader(self._control, self._on_gone)
        return True

    def extend(self, deadline: float) -> None:
        self._send(f"lease {deadline}")

    def extend_at_least(self, deadline: float) -> None:
        self._send(f"lease-at-least {deadline}")

    def halt(self, cause: EndCause) -> None:
        self._send(f"halt {cause}")

    def kill(self, cause: EndCause) -> None:
        self._send(f"kill {cause}")

    async def wait(self) -> None:
        await self._gone.wait()

    async def destroy(self, cause: EndCause) -> None:
        """Kills the machine if it is still running, and returns once its processes and cgroup are gone."""
        self.kill(cause)
        # Exiting takes processor time too, which a background machine may not get at its low weight.
        with contextlib.suppress(OSError):
            if self.cgroup:
                self.cgroup.set_weight(ORDINARY_WEIGHT)
        await self.wait()
        while self.cgroup and not self.cgroup.remove():
            await asyncio.sleep(0.01)
        self.cgroup = None
        (self.directory / "cgroup.json").unlink(missing_ok=True)

    @contextlib.asynccontextmanager
    async def abandoned_if_gone(self) -> AsyncIterator[None]:
        """Ends the block with an error if the VM exits, so that nothing waits on a dead machine."""
        try:
            async with asyncio.timeout(None) as scope:
                watcher = asyncio.create_task(self._expire_when_gone(scope))
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if scope.expired():
                raise HostError("The machine exited.") from None
            raise

    async def _expire_when_gone(self, scope: asyncio.Timeout) -> None:
        await self.wait()
        scope.reschedule(0)

    def end(self) -> End | None:
        """Returns why and when the VM began to stop, which is when its time stops counting, or None if it has not."""
        record = read_record(self.directory / "end.json")
        return End(**record) if record else None

    def limit_met(self) -> EndCause | None:
        """Returns the resource limit that the machine hit, if any. This is known only until `destroy`."""
        if self.cgroup and self.cgroup.ran_out_of_memory():
            return "out_of_memory"
        if self.cgroup and self.cgroup.ran_out_of_processes():
            return "out_of_processes"
        return None

    def last_heartbeat(self) -> float:
        record = read_record(self.directory / "heartbeat.json")
        return float(record["at"]) if record else 0

    def drive_traffic(self) -> list[tuple[int, int]]:
        """Returns each drive's bytes read and written. A loop device's counters include its earlier users' traffic."""
        record = read_record(self.directory / "traffic.json")
        return record["drives"] if record else []

    def machine_pid(self) -> int:
        return int((self.directory / "machine.pid").read_text())

    def console_tail(self) -> str:
        try:
            text = (self.directory / "console.log").read_text(errors="replace")
        except FileNotFoundError:
            return ""
        return "\n".join(text.strip().splitlines()[-5:])

    def _send(self, line: str) -> None:
        if self._control is not None:
            with contextlib.suppress(BrokenPipeError, BlockingIOError):
                os.write(self._control, f"{line}\n".encode())

    def _on_gone(self) -> None:
        assert self._control is not None
        asyncio.get_running_loop().remove_reader(self._control)
        os.close(self._control)
        self._control = None
        self._gone.set()
