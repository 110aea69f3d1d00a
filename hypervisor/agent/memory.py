"""Kills processes when the sandbox is out of memory. gVisor has no OOM killer, so the watchdog asks the agent."""

import contextlib
import os
import signal
import time

from .processes import CommandCgroup

# gVisor's own memory grows with the number of processes, and the guest's figures leave it out. So while the
# machine stays over its limit on the host, the share of memory that processes may keep falls at this rate.
SHARE_DECLINE_PER_SECOND = 0.01
MIN_SHARE = 0.5

_PAGE_KIB = 4


class OutOfMemoryKiller:
    def __init__(self) -> None:
        self._victims: list[int] = []
        self._began = 0.0

    def on_order(self, lines: bytes) -> None:
        """The watchdog sends `out-of-memory` once, and then `check-memory` until the machine is within its limit."""
        if is_first := b"out-of-memory" in lines:
            self._began = time.monotonic()
        if not all(map(_has_exited, self._victims)):
            return
        if is_first:
            self._kill_largest(0)
        elif b"check-memory" in lines:
            share = max(1 - SHARE_DECLINE_PER_SECOND * (time.monotonic() - self._began), MIN_SHARE)
            if (excess_kib := _kib_over(share)) > 0:
                self._kill_largest(excess_kib)

    def _kill_largest(self, wanted_kib: float) -> None:
        """Kills the largest process, and then as many more as it takes to free `wanted_kib`."""
        pids = {int(name) for name in os.listdir("/proc") if name.isdecimal()} - {os.getpid()}
        largest_first = sorted(((_resident_pages(pid), pid) for pid in pids), reverse=True)
        self._victims = []
        # Reading a process's size can block until that process has exited by itself, so check the shortage again.
        if _kib_over(MIN_SHARE) <= 0:
            return
        for pages, pid in largest_first:
            self._victims.append(pid)
            CommandCgroup.report_kill_of(pid)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            if (wanted_kib := wanted_kib - pages * _PAGE_KIB) <= 0:
                return


def _kib_over(share: float) -> float:
    """Returns how far memory use, including tmpfs files, exceeds this share of the total.

    The guest's count falls as soon as a process exits. The host's count falls only later.
    """
    fields = _fields("/proc/meminfo")
    return int(fields[b"AnonPages"]) - share * int(fields[b"MemTotal"])


def _has_exited(pid: int) -> bool:
    """A killed process's memory counts until it has fully exited, and must not get another process killed."""
    fields = _fields(f"/proc/{pid}/status")
    return not fields or (fields[b"State"] == b"Z" and int(fields[b"Threads"]) <= 1)


def _resident_pages(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            return int(file.read().split()[1])
    except OSError:
        return 0


def _fields(path: str) -> dict[bytes, bytes]:
    try:
        with open(path, "rb") as file:
            return {words[0].rstrip(b":"): words[1] for words in map(bytes.split, file) if words[1:]}
    except OSError:
        return {}
