"""Limits and measures one machine's processes, under cgroup v1 or v2.

This module imports only the standard library, so that a test can run it in a guest whose kernel has the other
version.
"""

import contextlib
import errno
import os
import signal
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
PERIOD_MICROSECONDS = 100_000
ORDINARY_WEIGHT, BACKGROUND_WEIGHT = 100, 5
OPERATIONS_PER_MIB = 100

_V1_CONTROLLERS = ("cpu", "cpuacct", "memory", "pids")
# Under cgroup v2, this cgroup is the parent of every machine's.
_PARENT = "sandglass"


@dataclass(frozen=True)
class DiskShare:
    """The rate limit for each of a machine's disks and drives. It applies to reads and to writes separately."""

    bytes_per_second: int
    operations_per_second: int

    @classmethod
    def of(cls, vcpus: int, mib_per_vcpu: float) -> "DiskShare | None":
        mib = vcpus * mib_per_vcpu
        return cls(round(mib * 2**20), round(mib * OPERATIONS_PER_MIB)) if mib else None


@dataclass(frozen=True)
class Limits:
    cores: int
    memory_mib: int
    processes: int
    in_background: bool = False


@dataclass(frozen=True)
class Cgroup:
    """One machine's cgroup. `folders` maps each controller to its folder, and under v2 all are the same folder."""

    folders: dict[str, str]

    @classmethod
    def plan(cls, name: str) -> "Cgroup":
        if _has_version_two():
            # This is outside the daemon's cgroup: systemd cannot restart a unit whose cgroup has children
            # with limits.
            return cls(dict.fromkeys(_V1_CONTROLLERS, str(ROOT / _PARENT / name)))

        own: dict[str, str] = {}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))

        folders = {}
        for controller in (*_V1_CONTROLLERS, *(["blkio"] if _can_limit_disks() else [])):
            # Nest below the daemon's cgroup, so that a limit on all of Sandglass applies. In a container, the
            # daemon's cgroup appears as the root.
            parent = (ROOT / controller).resolve() / own.get(controller, "")
            folders[controller] = str((parent if parent.is_dir() else (ROOT / controller).resolve()) / name)
        return cls(folders)

    @property
    def is_v2(self) -> bool:
        return len(set(self.folders.values())) == 1

    @property
    def join_files(self) -> list[str]:
        """A single-threaded process joins the cgroup by writing 0 to each of these files."""
        return [
            f"{folder}/{'cgroup.procs' if self.is_v2 else 'tasks'}" for folder in set(self.folders.values())
        ]

    @property
    def process_list(self) -> str:
        return f"{self.folders['pids']}/cgroup.procs"

    def create(self, limits: Limits) -> None:
        if self.is_v2:
            _enable_controllers()
        for folder in set(self.folders.values()):
            Path(folder).mkdir(exist_ok=True)

        quota, memory_bytes = limits.cores * PERIOD_MICROSECONDS, limits.memory_mib * 2**20
        self._write("pids.max", limits.processes)
        if self.is_v2:
            self._write("cpu.max", f"{quota} {PERIOD_MICROSECONDS}")
            self._write("memory.max", memory_bytes)
            self._write("memory.swap.max", 0, unless=(errno.ENOENT,))
        else:
            # Cgroup v1 rejects a quota above the parent's. The parent's lower quota then applies.
            self._write("cpu.cfs_quota_us", quota, unless=(errno.EINVAL,))
            self._write("memory.limit_in_bytes", memory_bytes)
            self._write("memory.swappiness", 0)
        if limits.in_background:
            self.set_weight(BACKGROUND_WEIGHT)

    def limit_device(self, device: int, share: DiskShare) -> None:
        """Limits the rate of I/O on a device. If the kernel cannot, the start goes ahead and `doctor` reports it."""
        if not _can_limit_disks():
            return

        number = f"{os.major(device)}:{os.minor(device)}"
        for way in ("read", "write"):
            for unit, rate in (("bps", share.bytes_per_second), ("iops", share.operations_per_second)):
                if self.is_v2:
                    self._write("io.max", f"{number} {way[0]}{unit}={rate}", unless=(errno.ENOENT,))
                else:
                    self._write(f"blkio.throttle.{way}_{unit}_device", f"{number} {rate}")

    def set_weight(self, weight: int) -> None:
        """Sets the machine's share of processor time when processors are contended."""
        self._write(
            *(("cpu.weight", weight) if self.is_v2 else ("cpu.shares", weight * 1024 // ORDINARY_WEIGHT))
        )

    def cpu_seconds(self) -> float:
        if self.is_v2:
            return self._table("cpu.stat")["usage_usec"] / 1e6
        return int(self._path("cpuacct.usage").read_text()) / 1e9

    def memory_bytes(self) -> int:
        """Returns the memory in use, not counting the page cache, which the kernel reclaims as needed."""
        table = self._table("memory.stat")
        return table["anon" if self.is_v2 else "rss"] + table["shmem"]

    def ran_out_of_memory(self) -> bool:
        with contextlib.suppress(OSError):
            return self._table("memory.events" if self.is_v2 else "memory.oom_control")["oom_kill"] > 0
        return False

    def ran_out_of_processes(self) -> bool:
        with contextlib.suppress(OSError):
            return self._table("pids.events")["max"] > 0
        return False

    def threads(self) -> list[int]:
        name = "cgroup.threads" if self.is_v2 else "tasks"
        return [int(word) for word in Path(self.folders["pids"], name).read_text().split()]

    def send_signal(self, number: int, *, named: bytes = b"") -> None:
        """Signals each process in the cgroup whose command line begins with `named`."""
        with contextlib.suppress(FileNotFoundError):
            for pid in Path(self.process_list).read_text().split():
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                    if not named or Path(f"/proc/{pid}/cmdline").read_bytes().startswith(named):
                        os.kill(int(pid), number)

    def remove(self) -> bool:
        """Kills the remaining processes and removes the cgroup. Returns False while any process is still exiting."""
        self.send_signal(signal.SIGKILL)
        for folder in set(self.folders.values()):
            try:
                os.rmdir(folder)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    return False
                if error.errno != errno.ENOENT:
                    raise
        return True

    def _path(self, name: str) -> Path:
        return Path(self.folders["cpu" if self.is_v2 else name.partition(".")[0]], name)

    def _table(self, name: str) -> dict[str, int]:
        return {key: int(value) for key, value in map(str.split, self._path(name).read_text().splitlines())}

    def _write(self, name: str, value: object, *, unless: tuple[int, ...] = ()) -> None:
        try:
            with self._path(name).open("r+b", buffering=0) as file:
                file.write(str(value).encode())
        except OSError as error:
            if error.errno not in unless:
                raise


def why_disk_limits_are_partial() -> str | None:
    if not _can_limit_disks():
        return "The kernel has no cgroup controller for disks, so one sandbox can slow the disks of others"
    if not _has_version_two():
        return "Under cgroup v1, a sandbox's disk share does not hold for writes that it leaves to the cache"
    return None


def _has_version_two() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def _can_limit_disks() -> bool:
    if _has_version_two():
        return "io" in (ROOT / "cgroup.controllers").read_text().split()
    return (ROOT / "blkio/blkio.throttle.read_bps_device").exists()


def _enable_controllers() -> None:
    """Enables the controllers, both at the root and in the parent cgroup.

    On a reload, systemd disables the controllers that it does not use. The kernel prevents that while a child
    cgroup has them enabled for its own children.
    """
    controllers = "+cpu +memory +pids" + (" +io" if _can_limit_disks() else "")
    try:
        (ROOT / _PARENT).mkdir(exist_ok=True)
        for folder in (ROOT, ROOT / _PARENT):
            (folder / "cgroup.subtree_control").write_text(controllers)
    except OSError as error:
        why = "In a container, it has to be writable and have no process of its own, as under systemd."
        raise OSError(error.errno, f"No limits can be set below {ROOT}: {error.strerror}. {why}") from None
