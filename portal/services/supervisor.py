"""Keeps processes running, writes their output to bounded logs, and stops them in order."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from logging.handlers import RotatingFileHandler
from pathlib import Path

from portal.installation import Problem

LOG_BYTES = 10 * 1024 * 1024
READY_SECONDS = 120
STOP_SECONDS = 10
MAX_PAUSE_SECONDS = 30

# By default glibc returns each transfer buffer to the kernel, and then pays for page faults on the next one.
_ALLOCATOR = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_threshold={16 * 2**20}:glibc.malloc.trim_threshold={32 * 2**20}"
    ":glibc.malloc.arena_max=2"
}
_FAILURES_AT_START = 4
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt_on_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)


def ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@dataclass
class Service:
    name: str
    argv: Sequence[str]
    stop_signal: signal.Signals = signal.SIGTERM
    inherited: Sequence[int] = ()
    # The supervisor cannot signal or restart a root process. Such a service stops when its standard input closes.
    privileged: bool = False

    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    failures: int = 0
    restart_at: float | None = None
    last_lines: deque[str] = field(default_factory=lambda: deque(maxlen=15))

    def spawn(self) -> None:
        # --pdeathsig ends a service if the supervisor dies. Its own process group keeps Ctrl-C from reaching it.
        end_with_parent = [] if self.privileged else ["setpriv", f"--pdeathsig={self.stop_signal.name[3:]}"]
        self.process = subprocess.Popen(
            [*end_with_parent, *self.argv],
            cwd="/",
            env=_ALLOCATOR | os.environ,
            stdin=subprocess.PIPE if self.privileged else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=self.inherited,
            process_group=0,
        )
        self.started_at, self.restart_at = time.monotonic(), None

    def ask_to_stop(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
        elif self.process:
            self.process.send_signal(self.stop_signal)

    def wait(self) -> None:
        assert self.process
        try:
            self.process.wait(None if self.privileged else STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Supervisor:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._services: dict[str, Service] = {}

    def add(self, service: Service) -> None:
        """Supervises the service, and starts it unless the caller already has."""
        self._services[service.name] = service
        if service.process is None:
            service.spawn()
        self._copy_output_to_log(service)

    def has(self, name: str) -> bool:
        return name in self._services

    def wait_until(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while not is_ready():
            self._restart_exited_services()
            failing = next((s for s in self._services.values() if s.failures >= _FAILURES_AT_START), None)
            if failing or time.monotonic() > deadline:
                raise self._failure(failing or self._services[name], "did not start")
            time.sleep(0.05)

    def run_forever(self) -> None:
        while True:
            time.sleep(0.5)
            self._restart_exited_services()

    def stop(self, *names: str) -> None:
        """Stops the named services together. Without names, stops all services in the reverse of their start order."""
        groups = [names] if names else [(name,) for name in reversed(self._services)]
        for group in groups:
            services = [self._services.pop(name) for name in group if name in self._services]
            for service in services:
                service.ask_to_stop()
            for service in services:
                service.wait()

    def _restart_exited_services(self) -> None:
        now = time.monotonic()
        for service in self._services.values():
            if service.process is None or (status := service.process.poll()) is None:
                continue
            if service.privileged:
                raise self._failure(service, f"exited with status {status}")

            if service.restart_at is None:
                service.failures = 1 if now - service.started_at > MAX_PAUSE_SECONDS else service.failures + 1
                service.restart_at = now + min(0.25 * 2 ** min(service.failures - 1, 10), MAX_PAUSE_SECONDS)
                log = self._log_path(service)
                print(
                    f"{service.name} exited with status {status}, and will be restarted. See {log}",
                    file=sys.stderr,
                )
            elif now >= service.restart_at:
                service.spawn()
                self._copy_output_to_log(service)

    def _copy_output_to_log(self, service: Service) -> None:
        assert service.process
        output = service.process.stdout
        assert output

        def copy() -> None:
            log = RotatingFileHandler(
                self._log_path(service), maxBytes=LOG_BYTES, backupCount=2, encoding="utf-8"
            )
            while line := output.readline(65536):
                service.last_lines.append(text := line.decode(errors="replace").rstrip())
                log.emit(logging.makeLogRecord({"msg": text}))
            log.close()
            output.close()

        threading.Thread(target=copy, daemon=True).start()

    def _log_path(self, service: Service) -> Path:
        return self._logs / f"{service.name}.log"

    def _failure(self, service: Service, what: str) -> Problem:
        tail = "".join(f"\n    {line}" for line in list(service.last_lines))
        return Problem(
            f"The {service.name} service {what}.{tail}\nThe whole log is {self._log_path(service)}."
        )
