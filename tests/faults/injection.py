"""The faults. Each picks its victim among this installation's own processes, and returns whether it found one."""

import contextlib
import os
import signal
import time

import redis

from benchmarks.support.processes import children_of, command_line
from portal.installation import Installation
from tests.faults.observer import machines_of
from tests.support.full_pool import filled

SERVICES = {
    "portal": "portal.server.daphne",
    "worker": "--queues=celery",
    "slow worker": "--queues=slow",
    "beat": "--scheduler",
    "Redis": "redis-server",
    "PostgreSQL": "/postgres -D",
}
KINDS = [*SERVICES, "Redis flushed", "host daemon", "machine", "partition", "full pool"]


class Saboteur:
    def __init__(self, live, hosts, chance, spared_runs):
        self._live, self._hosts, self._chance, self._spared = live, hosts, chance, spared_runs

    def inject(self, kind, host):
        number = self._chance.choice([signal.SIGKILL] * 3 + [signal.SIGTERM])
        seconds = self._chance.uniform(2, 12)
        # On SIGTERM, PostgreSQL would wait for its clients to leave.
        number = signal.SIGINT if (kind, number) == ("PostgreSQL", signal.SIGTERM) else number
        if kind in SERVICES:
            own = children_of(self._live.process.pid)
            return _kill(next((pid for pid in own if SERVICES[kind] in command_line(pid)), None), number)
        if kind == "host daemon":
            return _kill(host.daemon(), number)
        if kind == "machine":
            victims = [pid for run, pid in machines_of(host).items() if run not in self._spared]
            return _kill(min(victims, default=None), signal.SIGKILL)
        if kind == "partition":
            with host.cut_off():
                time.sleep(seconds)
            return True
        return self._flush() if kind == "Redis flushed" else _fill(host.installation.host.pool, seconds / 2)

    def _flush(self):
        with contextlib.suppress(redis.RedisError):
            return redis.Redis(unix_socket_path=str(Installation(self._live.data).redis_socket)).flushall()
        return False


def _kill(pid, number):
    with contextlib.suppress(ProcessLookupError):
        if pid:
            os.kill(pid, number)
            return True
    return False


def _fill(pool, seconds):
    with filled(pool) as is_full:
        time.sleep(seconds * is_full)
    return is_full
