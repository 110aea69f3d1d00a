"""The daemon's handle on a process that forks others. It starts when it is first needed, and again if it dies."""

import json
import os
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


class Spawner:
    def __init__(self, argv: Sequence[str | Path], *, passed_on: Sequence[str] = ()) -> None:
        """The process gets only those of the daemon's variables that are `passed_on`."""
        self._argv = argv
        self._environment = _ENVIRONMENT | {
            name: os.environ[name] for name in passed_on if name in os.environ
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None

    def spawn(self, plan: dict[str, Any], descriptors: list[int]) -> None:
        """Does not wait for the fork. If none comes about, its copies of the descriptors are closed."""
        message = json.dumps(plan | {"descriptors": descriptors}, default=str).encode()
        socket.send_fds(self._connect(), [message], descriptors)

    def _connect(self) -> socket.socket:
        if self._requests and self._process and self._process.poll() is None:
            return self._requests
        if self._requests:
            self._requests.close()

        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                self._argv,
                cwd="/",
                env=self._environment,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._requests
