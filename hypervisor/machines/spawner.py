"""The daemon's handle on its spawner process, which is started when it is first needed, and again if it has died."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

_SCRIPT = Path(__file__).with_name("spawner_process.py")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


class Spawner:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: socket.socket | None = None

    def spawn(self, plan: dict[str, Any], descriptors: list[int]) -> None:
        """Does not wait for the watchdog. If none comes about, its copies of the descriptors are closed."""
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
                [sys.executable, "-I", "-S", _SCRIPT],
                cwd="/",
                env=_ENVIRONMENT,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._requests
