"""What the agent does under gVisor, where the host has mounted its files and set up its network."""

import contextlib
import json
import os
import signal
import stat
from typing import Any

from .docker import start_docker
from .drives import Pause
from .layout import DOCKER, DOCKER_DATA, FALLBACK_SHELL, TOOLS
from .link import Link
from .processes import CGROUPS
from .syscalls import mount, unmount

_FROM_HOST, _TO_HOST = 3, 4
_CRUN, _NO_TERMINAL = "/run/crun-for-gvisor", "/run/no-terminal"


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
        _write_crun_wrapper()
        runtime = [f"--add-runtime=crun={_CRUN}", "--default-runtime=crun"]
        start_docker([*runtime, "--iptables=false", "--ip6tables=false", "--bridge=none"], ["docker-compose"])

    def set_clock(self, seconds: float) -> None:
        """Does nothing, because gVisor reads the host's clock."""

    def pause(self, slot: int | None) -> Pause | None:
        """Only flushes gVisor's cache. The host has the file system mounted, and freezes it from outside."""
        os.sync()
        return None

    def halt(self) -> None:
        os.sync()
        os._exit(0)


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
