"""Reads the children, memory and processor time of processes from /proc."""

import contextlib
import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

# The system call that compares two processes on x86-64, and its question about their memory.
_KCMP, _KCMP_VM = 312, 1


def children_of(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return [int(word) for task in tasks for word in _read(task / "children").split()]
    return []


def descendants_of(pid: int) -> list[int]:
    return [each for child in children_of(pid) for each in (child, *descendants_of(child))]


def parent_of(pid: int) -> int:
    return int(_read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()[1])


def command_line(pid: int) -> str:
    return _read(Path(f"/proc/{pid}/cmdline")).replace("\0", " ")


def gvisor_kernel_of(runs: Path, sandbox_id: str) -> int:
    """The id of the process that executes a gVisor sandbox. `runs` is its host's folder of runs."""
    run = next(path for path in runs.glob("*/run.json") if sandbox_id in _read(path))
    family = descendants_of(int(run.with_name("machine.pid").read_text()))
    return next(pid for pid in family if command_line(pid).startswith("runsc-sandbox"))


def open_files_of(pids: Iterable[int]) -> int:
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


def megabytes_of(pids: Iterable[int]) -> float:
    """The total proportional set size, which divides each shared page among the processes that use it.

    gVisor runs each guest process as several host processes with one address space, which counts only once.
    """
    distinct: list[int] = []
    for pid in pids:
        if not any(_share_memory(pid, other) for other in distinct):
            distinct.append(pid)
    lines = (line for pid in distinct for line in _read(Path(f"/proc/{pid}/smaps_rollup")).splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def cpu_seconds_of(pids: Iterable[int]) -> float:
    """The processor time of the processes, including that of their children that have exited."""
    fields = (_read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()[11:15] for pid in pids)
    return sum(int(ticks) for each in fields for ticks in each) / os.sysconf("SC_CLK_TCK")


def _share_memory(first: int, second: int) -> bool:
    return bool(ctypes.CDLL(None).syscall(_KCMP, first, second, _KCMP_VM, 0, 0) == 0)


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""
