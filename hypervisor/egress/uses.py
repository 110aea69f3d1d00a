"""The record of which secret was sent to which host, from the proxy's write until the portal has audited it.

Each proxy appends to a log of its own, which outlasts its sandbox and the daemon. A log's name has its id, its
sandbox's id, and how many of its bytes are audited.
"""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from uuid import UUID, uuid4

from hypervisor.protocol.messages import BoundSecret, SecretUse

REPEAT_SECONDS = 3600
# Beyond this many names in an hour, a name below a wildcard is recorded as the wildcard.
MAX_NAMES = 200
MAX_REPORTED_BYTES = 16 * 1024


class UseWriter:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._noted_at: dict[tuple[UUID, str], float] = {}

    def note(self, secret: BoundSecret, name: str, port: int) -> None:
        """Call this before the secret is sent, so that a failure here keeps it from being sent."""
        now = time.monotonic()
        self._noted_at = {key: at for key, at in self._noted_at.items() if now - at < REPEAT_SECONDS}
        if len(self._noted_at) >= MAX_NAMES and (name, port) not in secret.hosts:
            name = f"*.{name.partition('.')[2]}"

        host = name if port == 443 else f"{name}:{port}"
        if (secret.id, host) not in self._noted_at:
            os.write(
                self._descriptor, json.dumps({"secret_id": str(secret.id), "host": host}).encode() + b"\n"
            )
            self._noted_at[secret.id, host] = now


class UseLogs:
    def __init__(self, host_directory: Path) -> None:
        self._folder = host_directory / "secret-uses"

    def create(self, sandbox_id: UUID) -> int:
        """Returns a descriptor for the writer. The log is locked for as long as that is open."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{uuid4()}.{sandbox_id}.0"
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor

    def unsettled(self) -> list[SecretUse]:
        """Also deletes the logs that have no writer any more, and nothing left to audit."""
        return [use for path in self._folder.glob("*") for use in _read(path)]

    def settle(self, uses: Iterable[SecretUse]) -> None:
        for use in uses:
            for path in self._folder.glob(f"{use.log}.*"):
                path.rename(path.with_suffix(f".{max(use.end, int(path.suffix[1:]))}"))


def _read(path: Path) -> Iterator[SecretUse]:
    log, sandbox_id, audited = path.name.split(".")
    with path.open("rb") as file:
        has_writer, found = _is_locked(file.fileno()), False
        end = file.seek(int(audited))
        for line in file.read(MAX_REPORTED_BYTES).splitlines(keepends=True):
            end += len(line)
            with contextlib.suppress(ValueError, TypeError):
                if line.endswith(b"\n"):
                    yield SecretUse(**json.loads(line), log=log, sandbox_id=sandbox_id, end=end)
                    found = True
    if not (has_writer or found):
        path.unlink()


def _is_locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
