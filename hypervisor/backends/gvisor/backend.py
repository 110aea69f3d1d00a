"""Starts a sandbox under runsc, and talks to its agent through two FIFOs that outlive the daemon."""

import asyncio
import contextlib
import fcntl
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from hypervisor.agent.frames import MAX_PAYLOAD
from hypervisor.agent.layout import RUNTIME
from hypervisor.backends import agent_code
from hypervisor.backends.base import Booted, Machine, MachineSize
from hypervisor.backends.gvisor import bundle
from hypervisor.machines.cgroups import DiskShare, Limits
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Watchdog
from hypervisor.network.interface import InterfaceKind
from hypervisor.protocol.messages import Isolation
from hypervisor.runtime.store import Runtime
from hypervisor.settings import Runsc
from hypervisor.system.programs import CONTAINED, run_blocking

# Memory for gVisor's own kernel, on top of the guest's memory.
OVERHEAD_MIB = 256

_LAUNCHER = Path(__file__).with_name("launcher_process.py")
_FIFOS = ("to-agent", "from-agent")


class GvisorBackend:
    name = "gvisor"
    isolation: Isolation = "gvisor"
    interface_kind: InterfaceKind = "namespace"
    engine = b"runsc-sandbox"

    def __init__(
        self, current_runtime: Callable[[], Runtime], *, runsc: Runsc, disk_mib_per_vcpu: float
    ) -> None:
        self._current_runtime = current_runtime
        self._runsc = runsc
        self._disk_mib_per_vcpu = disk_mib_per_vcpu

    @property
    def runsc(self) -> Path:
        runtime = self._current_runtime()
        if self._runsc is None and (released := runtime.gvisor_release / "usr/bin/runsc").exists():
            return released
        return self._runsc if isinstance(self._runsc, Path) else runtime.debians_runsc

    async def prepare_boot(self, runtime: Runtime, size: MachineSize) -> None:
        await asyncio.to_thread(_ensure_agent, runtime)

    async def boot(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Booted:
        return Booted(await self.boot_cold(machine, watchdog, deadline), from_boot_snapshot=False)

    async def boot_cold(self, machine: Machine, watchdog: Watchdog, deadline: float) -> Link:
        await self.prepare_boot(machine.runtime, machine.size)
        with contextlib.ExitStack() as stack:
            descriptors = [_make_fifo(watchdog.directory / name) for name in _FIFOS]
            stack.callback(lambda: list(map(os.close, descriptors)))
            descriptors.append(await machine.interface.open(self.interface_kind))

            argv = [
                *CONTAINED,
                sys.executable,
                "-I",
                "-S",
                str(_LAUNCHER),
                self._plan(machine, *descriptors),
            ]
            watchdog.launch(
                argv,
                deadline=deadline,
                limits=_limits(machine),
                disks=[machine.disk],
                inherited=descriptors,
                drives=[drive.device.fileno() for drive in machine.drives],
                lends_memory=True,
            )
            link = await Link.over_fifos(*(watchdog.directory / name for name in _FIFOS))

        with link.closed_on_failure():
            await link.greet()
            self._limit_disks(machine, watchdog)
        _unpin(watchdog)
        return link

    def mount_on_host(self, watchdog: Watchdog, slot: int | None) -> Path:
        """Goes through the watchdog's child, which is in the launcher's mount namespace and hidden from the guest."""
        return Path(f"/proc/{watchdog.machine_pid()}/root/run", "disk" if slot is None else f"drive{slot}")

    async def reconnect(self, directory: Path) -> Link:
        link = await Link.over_fifos(*(directory / name for name in _FIFOS))
        with link.closed_on_failure():
            await link.greet(midstream=True)
        return link

    def _limit_disks(self, machine: Machine, watchdog: Watchdog) -> None:
        """Limits disk rates after the boot, as the launcher picks the disk's loop device. No user code has run yet."""
        if watchdog.cgroup and (share := DiskShare.of(machine.size.vcpus, self._disk_mib_per_vcpu)):
            for slot in (None, *range(len(machine.drives))):
                watchdog.cgroup.limit_device(self.mount_on_host(watchdog, slot).stat().st_dev, share)

    def _plan(self, machine: Machine, to_agent: int, from_agent: int, network: int) -> str:
        slot, cores = machine.interface.slot, sorted(os.sched_getaffinity(0))
        first_uid = bundle.FIRST_UID + slot * bundle.UID_COUNT
        plan = {
            "runsc": self.runsc,
            "arguments": bundle.runsc_arguments(to_agent, from_agent),
            "config": bundle.configuration(machine, first_uid),
            "trees": bundle.trees_of(machine),
            "lower": bundle.lower_of(machine),
            "redirect_dir": "off" if machine.for_build else "on",
            "agent": _agent_directory(machine.runtime),
            "disk": machine.disk,
            "drives": [
                (os.readlink(f"/proc/self/fd/{d.device.fileno()}"), d.read_only) for d in machine.drives
            ],
            "network": network,
            "first_uid": first_uid,
            "uid_count": bundle.UID_COUNT,
            "memory_mib": machine.size.memory_mib,
            # runsc gives the guest as many processors as it is started on, and is slow on fewer than two.
            "cores": [cores[(slot + step) % len(cores)] for step in range(max(machine.size.vcpus, 2))],
        }
        return json.dumps(plan, default=str)


def _limits(machine: Machine) -> Limits:
    size = machine.size
    # Each guest process takes one process and a few threads on the host. The host's limit is the only firm
    # one, and a fork bomb that reaches it ends the machine. Limits inside the guest are not firm: gVisor
    # charges a fork to one of its seven cgroup hierarchies at random, so `pids.max` stops only some forks,
    # and RLIMIT_NPROC does not apply to root.
    return Limits(
        size.vcpus, size.memory_mib + OVERHEAD_MIB, size.processes * 4 + 1024, machine.in_background
    )


def _unpin(watchdog: Watchdog) -> None:
    """Lets the booted machine run on any core. From now on only its CPU quota limits it."""
    cores = os.sched_getaffinity(0)
    for thread in watchdog.cgroup.threads() if watchdog.cgroup else []:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cores)


def _make_fifo(path: Path) -> int:
    """Opens the FIFO for reading and writing, so that the agent sees no end of file while the daemon is down."""
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    with contextlib.suppress(OSError):
        fcntl.fcntl(fifo, fcntl.F_SETPIPE_SZ, MAX_PAYLOAD)
    return fifo


def _agent_directory(runtime: Runtime) -> Path:
    return runtime.boot / f"agent-{agent_code.digest()}"


def _ensure_agent(runtime: Runtime) -> None:
    """Compiles the agent with the runtime's Python. Guests see the agent read-only, so they cannot cache bytecode."""
    if _agent_directory(runtime).exists():
        return

    temporary = Path(tempfile.mkdtemp(dir=runtime.boot))
    (temporary / "agent").mkdir()
    for name, source in agent_code.sources().items():
        (temporary / "agent" / name).write_bytes(source)

    python = [*bundle.runtime_python(runtime.tree), "-B"]
    environment = {"PYTHONHOME": str(runtime.tree / "usr"), "PYTHONPATH": str(temporary)}
    pack = "import sys; from agent.preload import pack; pack(*sys.argv[1:])"
    for arguments in (
        ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", str(temporary)],
        ["-c", pack, str(temporary / "bundle"), str(runtime.tree), RUNTIME],
    ):
        run_blocking(*python, *arguments, env=environment, failure="The agent could not be compiled")
    for path in (temporary, *temporary.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    os.sync()

    try:
        temporary.rename(_agent_directory(runtime))
    except OSError:
        # Another start compiled the agent first.
        shutil.rmtree(temporary)
