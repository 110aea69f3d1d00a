"""Times each machine from outside, without asking Sandglass."""

import contextlib
import os
import threading
import time
from pathlib import Path


def machines_of(host):
    """The process of each run, by the run's id: a child of the watchdog that works in the run's folder."""
    found = {}
    for run in host.installation.host.runs.iterdir():
        with contextlib.suppress(OSError, ValueError):
            pid = int((run / "machine.pid").read_text())
            state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z" and os.readlink(f"/proc/{parent}/cwd") == str(run):
                found[run.name] = pid
    return found


class Observer(threading.Thread):
    def __init__(self, hosts):
        super().__init__(daemon=True)
        self.ending, self._hosts = threading.Event(), hosts
        # From the last check before a machine appeared to the first check after it had gone.
        self._spans = {}

    def most_seconds(self, run_id):
        began, ended = self._spans.get(run_id, (0, 0))
        return ended - began

    def run(self):
        before, alive = time.monotonic(), set()
        while not self.ending.wait(0.2):
            looked = time.monotonic()
            now = {run for host in self._hosts for run in machines_of(host)}
            for run in now | alive:
                self._spans[run] = (self._spans.get(run, (before,))[0], time.monotonic())
            before, alive = looked, now
