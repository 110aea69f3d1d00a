"""The daemon's handle on a watchdog, whether it launched that watchdog or found it running.

The watchdog holds the only reading end of a FIFO in the run's directory. That proves whose it is
and whether it lives, with no process id to go stale.
"""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hypervisor.machines.cgroups import ORDINARY_WEIGHT, Cgroup, Limits
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import EndCause
from hypervisor.system.records import read_record, write_record

HALT_SECONDS = 30

_SCRIPT = Path(__file__).with_name("watchdog_process.py")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


@dataclass(frozen=True)
class End:
    cause: EndCause
    at: float


class Watchdog:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._control: int | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._gone = asyncio.Event()
        self._gone.set()
        record = read_record(directory / "cgroup.json")
        self.cgroup = Cgroup(record) if record else None

    @property
    def _fifo(self) -> Path:
        return self.directory / "orders"

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    def launch(
        self,
        argv: Sequence[str],
        *,
        deadline: float,
        limits: Limits,
        disks: Sequence[Path],
        inherited: Sequence[int] = (),
        drives: Sequence[int] = (),
        lends_memory: bool = False,
    ) -> None:
        """Runs `argv`, which must die with its parent, until `deadline` on the monotonic clock.

        The watchdog keeps `drives`, which are loop devices, open to the end, and records their traffic.
        With `lends_memory`, a machine at its memory limit is asked to kill a process, and is not killed whole.
        """
        for leftover in (self._fifo, self.directory / "end.json"):
            leftover.unlink(missing_ok=True)
        os.mkfifo(self._fifo, 0o600)

        # Recorded before it is made, so that no crash leaks it.
        self.cgroup = Cgroup.plan(f"sandglass-{os.urandom(8).hex()}")
        write_record(self.directory / "cgroup.json", self.cgroup.folders, durable=False)
        self.cgroup.create(limits)

        reader = os.open(self._fifo, os.O_RDWR)
        plan = {
            "argv": argv,
            "deadline": deadline,
            "halt_seconds": HALT_SECONDS,
            "disks": [str(disk) for disk in disks],
            "control": reader,
            "cgroup_join_files": self.cgroup.join_files,
            "cgroup_processes": self.cgroup.process_list,
            "inherited": inherited,
            "drives": drives,
            "memory_loan": lends_memory and (self.cgroup.folders["memory"], limits.memory_mib * 2**20),
        }
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", _SCRIPT, json.dumps(plan)],
                cwd=self.directory,
                env=_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[reader, *inherited, *drives],
                start_new_session=True,
            )
            self.find()
        finally:
            os.close(reader)

    def find(self) -> bool:
        """Connects to the directory's watchdog if it is alive."""
        try:
            self._control = os.open(self._fifo, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False

        self._gone.clear()
        # A writing end only ever wakes a reader with an error, which means the other end has closed.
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
        """Ends the machine if it still runs, and returns once nothing of it is left."""
        self.kill(cause)
        # Even dying takes the processor, which one in the background may not get.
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
        """Recorded when the VM begins to stop, which is when its time stops counting."""
        record = read_record(self.directory / "end.json")
        return End(**record) if record else None

    def limit_met(self) -> EndCause | None:
        """Known only until the machine is dismissed."""
        if self.cgroup and self.cgroup.ran_out_of_memory():
            return "out_of_memory"
        if self.cgroup and self.cgroup.ran_out_of_processes():
            return "out_of_processes"
        return None

    def last_heartbeat(self) -> float:
        record = read_record(self.directory / "heartbeat.json")
        return float(record["at"]) if record else 0

    def drive_traffic(self) -> list[tuple[int, int]]:
        """Bytes read and written, as the devices count them: from whenever they were first used."""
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

        if self._process:
            # It has closed its files, so it is a moment from exiting.
            self._process.wait()
            self._process = None
        self._gone.set()
