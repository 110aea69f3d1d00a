"""What the agent does under gVisor, where the host has mounted its files and set up its network."""

import os
import signal
from typing import Any

from .drives import Pause
from .link import Link
from .processes import CGROUPS
from .syscalls import mount

_FROM_HOST, _TO_HOST = 3, 4


class Gvisor:
    cgroups = f"{CGROUPS}/pids"

    def boot(self, link: Link) -> None:
        # This kernel does not shield init from signals.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, lambda *_: None)

        if not os.path.exists(f"{self.cgroups}/cgroup.procs"):
            mount("tmpfs", CGROUPS, "tmpfs")
            os.mkdir(self.cgroups)
            mount("cgroup", self.cgroups, "cgroup", options="pids")

        os.mkdir("/run/lock")
        os.chmod("/run/lock", 0o1777)
        link.open_pipes(_FROM_HOST, _TO_HOST)

    async def wake(self, request: dict[str, Any]) -> None:
        """It was started afresh, so its clock and random state are its own already."""
        # Programs size their thread pools by this, and the kernel may have been given a spare processor.
        os.sched_setaffinity(0, range(request["vcpus"]))

    def set_clock(self, seconds: float) -> None:
        """It reads the host's."""

    def pause(self, slot: int | None) -> Pause | None:
        """The host has the file system, and freezes it. It only needs what this kernel has cached."""
        os.sync()
        return None

    def halt(self) -> None:
        os.sync()
        os._exit(0)
