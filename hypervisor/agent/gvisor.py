"""What the agent does under gVisor, where the host has mounted its files and set up its network."""

import contextlib
import json
import os
import signal
from typing import Any

from .docker import start_docker
from .drives import Pause
from .layout import DOCKER, DOCKER_DATA
from .link import Link
from .processes import CGROUPS
from .syscalls import mount, unmount

_FROM_HOST, _TO_HOST = 3, 4
_DOCKER_SETTINGS = "/run/dockerd.json"


class Gvisor:
    cgroups = f"{CGROUPS}/pids"
    has_setuid = False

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
        if not request["is_default_image"] and os.path.ismount("/tmp"):
            # runsc keeps an image's empty /tmp in memory.
            unmount("/tmp")

    def start_docker(self) -> None:
        """gVisor's overlay file system works only on tmpfs, and its network cannot bridge."""
        for name in ("cpu", "cpuacct", "cpuset", "devices", "memory"):
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{CGROUPS}/{name}")
                mount("cgroup", f"{CGROUPS}/{name}", "cgroup", options=name)
        os.mkdir(DOCKER_DATA)
        mount("tmpfs", DOCKER_DATA, "tmpfs", options="mode=710")
        # runc distrusts gVisor's /proc, and crun misses some of its cgroups.
        runtime = {"path": f"{DOCKER}/crun", "runtimeArgs": ["--cgroup-manager=disabled"]}
        settings = {"runtimes": {"crun": runtime}, "default-runtime": "crun", "bridge": "none"}
        with open(_DOCKER_SETTINGS, "w") as file:
            json.dump(settings | {"iptables": False, "ip6tables": False}, file)
        start_docker([f"--config-file={_DOCKER_SETTINGS}"], ["docker-compose"])

    def set_clock(self, seconds: float) -> None:
        """Does nothing, because gVisor reads the host's clock."""

    def pause(self, slot: int | None) -> Pause | None:
        """Only flushes gVisor's cache. The host has the file system mounted, and freezes it from outside."""
        os.sync()
        return None

    def halt(self) -> None:
        os.sync()
        os._exit(0)
