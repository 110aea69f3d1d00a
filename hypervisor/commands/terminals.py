"""The terminals of one run. The host records who opened each and how it ended, and the guest keeps its replay."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.agent.frames import MAX_STREAMS
from hypervisor.agent.streams import LINGER_SECONDS
from hypervisor.commands.outcomes import INTERRUPTED, Outcome, await_outcome
from hypervisor.machines.link import Link, LinkClosed
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import TerminalReport
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)


class Terminals:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._records: dict[UUID, dict[str, Any]] = {
            UUID(path.stem): record for path in directory.glob("[!.]*.json") if (record := read_record(path))
        }

    @property
    def running(self) -> list[UUID]:
        return [key for key, record in self._records.items() if record["state"] == "running"]

    @property
    def keep_awake(self) -> bool:
        """A terminal that came with a fork does not count until somebody has attached to it."""
        return any(not self._records[key].get("is_unclaimed") for key in self.running)

    def reports(self) -> list[TerminalReport]:
        """Oldest first. An ended terminal stays for a while, so that its client can still learn how it ended."""
        return [
            self.report(key) for key in sorted(self._records, key=lambda key: self._records[key]["began"])
        ]

    def report(self, terminal_id: UUID) -> TerminalReport:
        if terminal_id not in self._records:
            raise HostError("That terminal has ended.", code="not_found")
        record = self._records[terminal_id]
        return TerminalReport(id=terminal_id, **{"seconds": time.monotonic() - record["began"]} | record)

    def add(self, terminal_id: UUID, owner: dict[str, Any]) -> bool:
        """Returns whether the terminal is new."""
        if terminal_id in self._records:
            return False
        if len(self.running) >= MAX_STREAMS:
            raise HostError(f"A sandbox has at most {MAX_STREAMS:,} terminals at once.", code="rate_limited")
        self._records[terminal_id] = {"owner": owner, "state": "running", "began": time.monotonic()}
        self._save(terminal_id)
        return True

    def follow(self, link: Link, terminal_id: UUID) -> None:
        with contextlib.suppress(LinkClosed):
            await_outcome(link, terminal_id, lambda outcome: self.finish(terminal_id, outcome))

    def finish(self, terminal_id: UUID, outcome: Outcome = INTERRUPTED) -> None:
        if (record := self._records.get(terminal_id)) and record["state"] == "running":
            seconds = min(self.report(terminal_id).seconds, outcome.seconds)
            record |= {"state": outcome.state, "exit_code": outcome.exit_code, "seconds": max(seconds, 0)}
            self._save(terminal_id)

    def note_attached(self, terminal_id: UUID) -> None:
        if self._records.get(terminal_id, {}).pop("is_unclaimed", False):
            self._save(terminal_id)

    def interrupt_all(self) -> None:
        for terminal_id in self.running:
            self.finish(terminal_id)

    def pause(self) -> None:
        for terminal_id in self.running:
            self._records[terminal_id]["seconds"] = self.report(terminal_id).seconds
            self._save(terminal_id)

    def resume_in(self, directory: Path) -> None:
        """Moves the terminals to the run that their machine goes on in."""
        self._directory = directory
        for terminal_id, record in self._records.items():
            if record["state"] == "running" and "seconds" in record:
                record["began"] = time.monotonic() - record.pop("seconds")
            if not record.get("is_settled"):
                self._save(terminal_id)

    def copy_running_to(self, folder: Path) -> None:
        """Leaves out those over SSH, which nobody could attach to."""
        folder.mkdir()
        for key in self.running:
            if self._records[key]["owner"].get("origin") != "ssh":
                record = self._records[key] | {"seconds": self.report(key).seconds, "is_unclaimed": True}
                write_record(folder / f"{key}.json", record, durable=False)

    def inherit(self, folder: Path, new_id: Callable[[UUID], UUID]) -> dict[UUID, UUID]:
        """Adds the terminals that `copy_running_to` copied. Returns each one's new id, with its old id."""
        copied = Terminals(folder)._records
        self._records |= {new_id(key): record for key, record in copied.items()}
        return {new_id(key): key for key in copied}

    def settle(self, terminal_id: UUID) -> None:
        """Called once the portal has audited a terminal's end."""
        if (record := self._records.get(terminal_id)) and record["state"] != "running":
            record["is_settled"] = True
            self._path_of(terminal_id).unlink(missing_ok=True)
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._records.pop, terminal_id, None)

    def _path_of(self, terminal_id: UUID) -> Path:
        return self._directory / f"{terminal_id}.json"

    def _save(self, terminal_id: UUID) -> None:
        try:
            self._directory.mkdir(exist_ok=True)
            write_record(self._path_of(terminal_id), self._records[terminal_id], durable=False)
        except OSError as error:
            logger.error("Could not record terminal %s: %s", terminal_id, error)
