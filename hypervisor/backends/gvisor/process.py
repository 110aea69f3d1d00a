"""Launches one runsc under a watchdog, and gives orders to the sandbox that it runs."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Any

from hypervisor.agent.frames import MAX_PAYLOAD
from hypervisor.backends.base import Machine
from hypervisor.backends.gvisor import bundle, launcher
from hypervisor.machines.cgroups import Limits
from hypervisor.machines.link import Link
from hypervisor.machines.watchdog import Launcher, Watchdog
from hypervisor.system.programs import run_at_length, run_program

# Memory for gVisor's own kernel, on top of the guest's memory.
OVERHEAD_MIB = 256
KERNEL = b"runsc-sandbox"
FIFOS = ("to-agent", "from-agent")


async def launch(
    machine: Machine,
    description: dict[str, Any],
    watchdog: Watchdog,
    deadline: float,
    saved: Path | None = None,
) -> Link:
    """Starts runsc, and returns the link to its agent, which the caller must still greet."""
    with contextlib.ExitStack() as stack:
        to_agent, from_agent = (_make_fifo(watchdog.directory / name) for name in FIFOS)
        stack.callback(os.close, to_agent)
        stack.callback(os.close, from_agent)
        stack.callback(os.close, network := await machine.interface.open("namespace"))
        await _add_addresses(network, machine)

        watchdog.launch(
            Launcher(launcher.__name__, _plan(machine, description, network, saved)),
            deadline=deadline,
            limits=_limits(machine),
            disks=[machine.disk],
            inherited=[network],
            drives=[drive.device.fileno() for drive in machine.drives],
            lends_memory=True,
            streams=(to_agent, from_agent),
            signalled=KERNEL,
        )
        return await Link.over_fifos(*(watchdog.directory / name for name in FIFOS))


async def tell_runsc(watchdog: Watchdog, *arguments: str, descriptors: tuple[int, ...] = ()) -> None:
    """Runs a command of the sandbox's own runsc. The lock makes it wait for one that a dead daemon left running."""
    namespaces = f"/proc/{watchdog.machine_pid()}/ns"
    argv = ["flock", str(watchdog.directory / "runsc.lock")]
    argv += ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children"]
    argv += [bundle.RUNSC, bundle.STATE_OPTION, *arguments, bundle.CONTAINER]
    await run_at_length(*argv, failure=f"gVisor could not {arguments[0]} it", pass_fds=descriptors)


async def checkpoint(watchdog: Watchdog, folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    # Without --leave-running, a checkpoint that fails kills the sandbox.
    options = ["--leave-running", "--compression=none", f"--image-path=/proc/self/fd/{descriptor}/"]
    try:
        await tell_runsc(watchdog, "checkpoint", *options, descriptors=(descriptor,))
    finally:
        os.close(descriptor)


async def _add_addresses(network: int, machine: Machine) -> None:
    """A restore fails if a socket is bound to an address that the interface lacks."""
    if lines := [f"address add {address}/32 dev eth0" for address in machine.interface.former_addresses]:
        namespace = f"--net=/proc/{os.getpid()}/fd/{network}"
        await run_program("nsenter", namespace, "ip", "-batch", "-", script="\n".join(lines))


def _plan(machine: Machine, description: dict[str, Any], network: int, saved: Path | None) -> dict[str, Any]:
    slot, cores = machine.interface.slot, sorted(os.sched_getaffinity(0))
    first_uid = bundle.FIRST_UID + slot * bundle.UID_COUNT
    return {
        "runsc": machine.runtime.directory / description["runsc"],
        "agent": machine.runtime.boot / description["agent"],
        "config": description["config"] | bundle.host_configuration(first_uid),
        "arguments": bundle.runsc_arguments(restores=saved is not None),
        "saved": saved,
        # runsc makes up for these only at a boot.
        "mount_points": [] if machine.for_build else ["dev", "proc", "run", "sys"],
        "trees": bundle.trees_of(machine),
        "lower": bundle.lower_of(machine),
        "redirect_dir": "off" if machine.for_build else "on",
        "disk": machine.disk,
        "drives": [(os.readlink(f"/proc/self/fd/{d.device.fileno()}"), d.read_only) for d in machine.drives],
        "network": network,
        "first_uid": first_uid,
        "uid_count": bundle.UID_COUNT,
        "memory_mib": machine.size.memory_mib,
        # runsc gives the guest as many processors as it is started on, and is slow on fewer than two.
        "cores": [cores[(slot + step) % len(cores)] for step in range(max(machine.size.vcpus, 2))],
    }


def _limits(machine: Machine) -> Limits:
    size = machine.size
    # Each guest process takes one process and a few threads on the host. The host's limit is the only firm
    # one, and a fork bomb that reaches it ends the machine. Limits inside the guest are not firm: gVisor
    # charges a fork to one of its seven cgroup hierarchies at random, so `pids.max` stops only some forks,
    # and RLIMIT_NPROC does not apply to root.
    return Limits(
        size.vcpus, size.memory_mib + OVERHEAD_MIB, size.processes * 4 + 1024, machine.in_background
    )


def _make_fifo(path: Path) -> int:
    """Opens the FIFO for reading and writing, so that the agent sees no end of file while the daemon is down."""
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    fifo = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    with contextlib.suppress(OSError):
        fcntl.fcntl(fifo, fcntl.F_SETPIPE_SZ, MAX_PAYLOAD)
    return fifo
