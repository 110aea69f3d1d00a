"""What the agent does under gVisor, where the host has mounted its files and set up its network."""

import asyncio
import contextlib
import json
import math
import os
import signal
import stat
from collections.abc import Callable
from typing import Any

from . import uploads
from .deleted_files import find_user_of_deleted_file
from .docker import start_docker
from .drives import Freeze
from .layout import DOCKER, DOCKER_DATA, FALLBACK_SHELL, FOLDER, ORDER_SIGNALS, TOOLS
from .link import Link
from .processes import CGROUPS
from .streams import LINGER_SECONDS
from .syscalls import MS_BIND, mount, unmount

_OWN_BOOT_ID = f"{FOLDER}/boot_id"
_CRUN, _NO_TERMINAL = "/run/crun-for-gvisor", "/run/no-terminal"


class Gvisor:
    cgroups = f"{CGROUPS}/pids"
    has_setuid = False

    def boot(self, link: Link, on_order: Callable[[bytes], None]) -> None:
        """A restore brings back only the three standard streams. So the link takes two, and orders come as signals."""
        for order, number in ORDER_SIGNALS.items():
            asyncio.get_running_loop().add_signal_handler(number, on_order, order)
        # Unlike Linux, gVisor does not protect init from signals.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda *_: None)

        if not os.path.exists(f"{self.cgroups}/cgroup.procs"):
            mount("tmpfs", CGROUPS, "tmpfs")
            os.mkdir(self.cgroups)
            mount("cgroup", self.cgroups, "cgroup", options="pids")

        os.mkdir("/run/lock")
        os.chmod("/run/lock", 0o1777)
        if _is_in_memory("/tmp"):
            # runsc does that with an image's empty /tmp.
            unmount("/tmp")

        link.open_pipes(os.dup(0), os.dup(1))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def wake(self, request: dict[str, Any]) -> None:
        """Needs no new clock or random state, because gVisor takes both from the host."""
        # Programs size their thread pools by the affinity mask, and gVisor may have been given an extra processor.
        os.sched_setaffinity(0, range(request["vcpus"]))
        # Every clone of a boot snapshot has the same one.
        with open(_OWN_BOOT_ID, "w") as file:
            digits = os.urandom(16).hex()
            print(
                digits[:8],
                digits[8:12],
                f"4{digits[13:16]}",
                f"8{digits[17:20]}",
                digits[20:32],
                sep="-",
                file=file,
            )
        mount(_OWN_BOOT_ID, "/proc/sys/kernel/random/boot_id", flags=MS_BIND)

    def start_docker(self) -> None:
        """gVisor's overlay file system works only on tmpfs, and its network cannot bridge."""
        for name in ("cpu", "cpuacct", "cpuset", "devices", "memory"):
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{CGROUPS}/{name}")
                mount("cgroup", f"{CGROUPS}/{name}", "cgroup", options=name)
        os.mkdir(DOCKER_DATA)
        mount("tmpfs", DOCKER_DATA, "tmpfs", options="mode=710")
        _write_crun_wrapper()
        runtime = [f"--add-runtime=crun={_CRUN}", "--default-runtime=crun"]
        start_docker([*runtime, "--iptables=false", "--ip6tables=false", "--bridge=none"], ["docker-compose"])

    def set_clock(self, seconds: float) -> None:
        """Does nothing, because gVisor reads the host's clock."""

    def freeze_disk(self, slot: int | None) -> Freeze | None:
        """Only flushes gVisor's cache. The host has the file system mounted, and freezes it from outside."""
        os.sync()
        return None

    def stop_processes(self) -> None:
        """Does nothing, because a copy of the machine has its own clock and random state from the first moment."""

    def continue_processes(self) -> None:
        """See `stop_processes`."""

    def catch_up(self, request: dict[str, Any]) -> None:
        """Does nothing, because runsc has given the machine its new network."""

    def find_obstacle_to_saving(self) -> dict[str, object] | None:
        # A stalled upload has a deleted file. No client takes longer than this to come back for one.
        uploads.clean_up_idle(math.inf, LINGER_SECONDS)
        return find_user_of_deleted_file()

    def halt(self) -> None:
        os.sync()
        os._exit(0)


def _is_in_memory(folder: str) -> bool:
    with open("/proc/mounts") as mounts:
        return any(line.split()[1:3] == [folder, "tmpfs"] for line in mounts)


def _write_crun_wrapper() -> None:
    """runc distrusts gVisor's /proc. crun misses some cgroups, and without `openat2` it cannot make devices.

    So each container gets the sandbox's own devices, which are mounted just before its /dev/pts.
    """
    os.mknod(_NO_TERMINAL, stat.S_IFCHR | 0o666, os.makedev(5, 0))
    devices = {f"/dev/{name}": f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom")}
    mounts = "".join(
        json.dumps({"destination": target, "type": "bind", "source": source, "options": ["bind"]}) + ","
        for target, source in (devices | {"/dev/tty": _NO_TERMINAL}).items()
    )
    editing = f"""{TOOLS}/sed -i 's|{{"destination":"/dev/pts"|{mounts}&|' config.json"""
    with open(_CRUN, "w") as file:
        print(f"#!{FALLBACK_SHELL}", file=file)
        print(f'case " $* " in *" create --bundle "*) {editing};; esac', file=file)
        print(f'exec {DOCKER}/crun --cgroup-manager=disabled "$@"', file=file)
    os.chmod(_CRUN, 0o755)
