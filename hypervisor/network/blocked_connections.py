"""A sandbox's most recent blocked connections, which show its user why, for example, an install failed."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hypervisor.system.records import read_record, write_record

FORMAT = 1
KEPT = 100
# Existing sandboxes have the record under this name.
_RECORD = "refusals.json"


class BlockedConnections:
    def __init__(self, entries: Iterable[dict[str, Any]] = ()) -> None:
        self._entries: dict[str, dict[str, Any]] = {}
        self.extend(entries)

    @classmethod
    def load(cls, sandbox_directory: Path) -> "BlockedConnections":
        record = read_record(sandbox_directory / _RECORD, newest_format=FORMAT)
        return cls(record["entries"] if record else [])

    def save(self, sandbox_directory: Path) -> None:
        write_record(
            sandbox_directory / _RECORD, {"format": FORMAT, "entries": self.entries()}, durable=False
        )

    def add(self, destination: str, reason: str, *, count: int = 1, at: float | None = None) -> None:
        count += self._entries.get(destination, {}).get("count", 0)
        self._entries[destination] = {
            "destination": destination,
            "reason": reason,
            "count": count,
            "at": at or time.time(),
        }
        if len(self._entries) > KEPT:
            del self._entries[min(self._entries, key=lambda key: self._entries[key]["at"])]

    def extend(self, entries: Iterable[dict[str, Any]]) -> None:
        for entry in entries:
            self.add(**entry)

    def entries(self) -> list[dict[str, Any]]:
        return sorted(self._entries.values(), key=lambda entry: -entry["at"])
