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
        # Unlike Linux, gVisor does not protect init from signals.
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
        """Needs no new clock or random state, because a gVisor sandbox is never cloned."""
        # Programs size their thread pools by the affinity mask, and gVisor may have been given an extra processor.
        os.sched_setaffinity(0, range(request["vcpus"]))

    def set_clock(self, seconds: float) -> None:
        """Does nothing, because gVisor reads the host's clock."""

    def pause(self, slot: int | None) -> Pause | None:
        """Only flushes gVisor's cache. The host has the file system mounted, and freezes it from outside."""
        os.sync()
        return None

    def halt(self) -> None:
        os.sync()
        os._exit(0)
