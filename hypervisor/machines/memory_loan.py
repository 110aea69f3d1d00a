"""Keeps a gVisor machine alive at its memory limit, while its agent kills the process that took the memory.

To the host's kernel, a guest's memory belongs to gVisor, so the kernel's out-of-memory killer would end the whole
machine. The kernel is therefore told to stall the machine at its limit instead. A stalled agent cannot kill anything,
so the watchdog raises the limit for a short time. That extra memory is the loan. The loan is repaid when the machine
is back below its usual limit. If that takes too long, or the host runs short of memory, the watchdog kills the machine.
"""

import os
import time

# A killed process first finishes its system call, and one `read` can fill 2 GiB.
LOAN_BYTES = 2304 * 2**20
LOAN_SECONDS = 60
# The host lends only what it can spare: with less than this available, the borrowing machine is killed.
HOST_RESERVE_BYTES = 256 * 2**20
# A loan ends once the machine is this far below its limit, and begins when it is within half of this margin.
MARGIN_BYTES = 64 * 2**20
# Cgroup v1 cannot stall a system call at the limit. It fails the call, which crashes gVisor. So under v1 the
# hard limit is this much higher, and the watchdog checks again before a machine growing at the rate below
# could reach it.
HEADROOM_BYTES = 256 * 2**20
FASTEST_BYTES_PER_SECOND = 2 * 2**30


class MemoryLoan:
    def __init__(self, cgroup: str, limit_bytes: int) -> None:
        self._cgroup = cgroup
        self._limit_bytes = limit_bytes
        self._is_v2 = os.path.exists(f"{cgroup}/memory.max")
        self._began: float | None = None
        self.seconds_to_next_check = 0.0
        # Descriptors that become readable when v1 stalls the machine. v2 only throttles it, so polling is enough.
        self.events: list[int] = []

        if not self._is_v2:
            self.events.append(os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC))
            self._write("memory.oom_control", 1)
            with open(f"{cgroup}/memory.oom_control") as control:
                self._write("cgroup.event_control", f"{self.events[0]} {control.fileno()}")
        self._set_limit(limit_bytes)

    @property
    def is_open(self) -> bool:
        return self._began is not None

    def open_if_needed(self) -> bool:
        if not self._is_at_limit():
            return False
        self._began = time.monotonic()
        self._set_limit(self._limit_bytes + LOAN_BYTES)
        return True

    def close_if_repaid(self) -> bool:
        self._drain_events()
        if self._unreclaimable_bytes() > self._limit_bytes - MARGIN_BYTES:
            return False
        try:
            self._set_limit(self._limit_bytes)
        except OSError:
            # The machine's memory use has grown again in the meantime.
            return False
        self._began = None
        return True

    def must_kill_machine(self) -> bool:
        """Whether the open loan has lasted too long, or the host can no longer spare the memory."""
        assert self._began is not None
        is_host_short = _table("/proc/meminfo")["MemAvailable:"] * 1024 < HOST_RESERVE_BYTES
        return is_host_short or time.monotonic() - self._began > LOAN_SECONDS

    def _drain_events(self) -> bool:
        """Returns whether the kernel has stalled the machine since the last call."""
        try:
            return any(map(os.eventfd_read, self.events))
        except BlockingIOError:
            return False

    def _is_at_limit(self) -> bool:
        free_bytes = self._limit_bytes - self._unreclaimable_bytes()
        self.seconds_to_next_check = (free_bytes + HEADROOM_BYTES) / FASTEST_BYTES_PER_SECOND
        # The event also fires when a parent cgroup is full, which is no reason to kill anything in this machine.
        is_stalled_at_own_limit = self._drain_events() and self._used_bytes() > self._limit_bytes
        return is_stalled_at_own_limit or free_bytes < MARGIN_BYTES // 2

    def _used_bytes(self) -> int:
        with open(f"{self._cgroup}/memory.{'current' if self._is_v2 else 'usage_in_bytes'}") as file:
            return int(file.read())

    def _unreclaimable_bytes(self) -> int:
        table = _table(f"{self._cgroup}/memory.stat")
        if not self._is_v2:
            # Cgroup v1 does not report how much kernel memory is reclaimable, so kernel memory is left out.
            return table["rss"] + table["shmem"]
        cached = table["active_file"] + table["inactive_file"] + table.get("slab_reclaimable", 0)
        return self._used_bytes() - cached

    def _set_limit(self, limit_bytes: int) -> None:
        if self._is_v2:
            self._write("memory.high", limit_bytes)
            # At a tenth above `memory.high`, the kernel has throttled the machine to a standstill.
            self._write("memory.max", limit_bytes + limit_bytes // 10)
        else:
            self._write("memory.limit_in_bytes", limit_bytes + HEADROOM_BYTES)

    def _write(self, name: str, value: object) -> None:
        with open(f"{self._cgroup}/{name}", "wb", buffering=0) as file:
            file.write(str(value).encode())


def _table(path: str) -> dict[str, int]:
    with open(path) as file:
        return {name: int(value) for name, value, *_ in map(str.split, file)}
