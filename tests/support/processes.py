"""Looks at this machine's processes and mounts, to find what a test's own daemon has left or uses."""

import contextlib
import os
from pathlib import Path

from benchmarks.support.processes import command_line


def status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def resident_mb(pid):
    return int(status(pid, "VmRSS")) / 1024


def peak_mb(pid):
    return int(status(pid, "VmHWM")) / 1024


def forget_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def processes_using(directory):
    """Returns the processes that name the directory, work in it, or have a part of it mounted."""
    found = []
    for pid in (int(path.name) for path in Path("/proc").iterdir() if path.name.isdecimal()):
        with contextlib.suppress(OSError):
            traces = (
                command_line(pid),
                os.readlink(f"/proc/{pid}/cwd"),
                Path(f"/proc/{pid}/mountinfo").read_text(),
            )
            if pid != os.getpid() and any(str(directory) in trace for trace in traces):
                found.append(pid)
    return found
