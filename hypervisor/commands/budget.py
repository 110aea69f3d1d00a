"""Keeps the output of all of one sandbox's commands, running or ended, within a disk budget."""

import asyncio
import contextlib
import shutil
from pathlib import Path
from uuid import UUID

from hypervisor.commands.command import RECORD, Command

BUDGET_BYTES = 1024**3
MAX_OLD_COMMANDS = 10_000
# How long a command's readers have to reach the end of its output before the output may be deleted.
RECENT_SECONDS = 300
# This bounds the daemon's memory when commands end in quick succession.
MAX_RECENTLY_ENDED = 200


class OutputBudget:
    """A command is recent while it runs and for a while afterwards. An old command exists only as a folder."""

    def __init__(self, directory: Path) -> None:
        self.recent: dict[UUID, Command] = {}
        self._directory = directory
        self._recent_bytes = 0
        self._ended: dict[Command, asyncio.TimerHandle] = {}
        # The size of each old command's folder, by its name and oldest first.
        self._old: dict[str, int] = {}
        self._old_bytes = 0
        self._counting: asyncio.Task[None] | None = None

    @property
    def kept_bytes(self) -> int:
        return self._recent_bytes + self._old_bytes

    def add(self, command: Command) -> None:
        self.recent[command.id] = command
        self._on_resize(command.log.size_bytes)
        command.log.on_resize, command.make_room = self._on_resize, self._make_room
        self._counting = self._counting or asyncio.create_task(self._count_earlier())

    def retire_later(self, command: Command) -> None:
        self._ended[command] = asyncio.get_running_loop().call_later(RECENT_SECONDS, self._retire, command)
        if len(self._ended) > MAX_RECENTLY_ENDED:
            unwatched = (each for each in self._ended if not each.watchers)
            if oldest := next(unwatched, None):
                self._retire(oldest)

    def discard(self, command: Command) -> None:
        if self._release(command):
            shutil.rmtree(command.directory, ignore_errors=True)

    def _on_resize(self, change_bytes: int) -> None:
        self._recent_bytes += change_bytes

    def _release(self, command: Command) -> bool:
        # A command that never began may have been replaced by another with the same id.
        if self.recent.get(command.id) is not command:
            return False
        del self.recent[command.id]
        self._on_resize(-command.log.size_bytes)
        return True

    def _retire(self, command: Command) -> None:
        self._ended.pop(command).cancel()
        if command.watchers:
            self.retire_later(command)
        elif self._release(command):
            self._add_old({command.directory.name: command.log.size_bytes})

    async def _count_earlier(self) -> None:
        """Adds the output that an earlier daemon left to the budget."""
        found = await asyncio.to_thread(_measure, self._directory)
        known = self._old.keys() | {command.directory.name for command in self.recent.values()}
        newer, self._old, self._old_bytes = self._old, {}, 0
        self._add_old({name: size for name, size in found.items() if name not in known} | newer)

    def _add_old(self, sizes: dict[str, int]) -> None:
        self._old |= sizes
        self._old_bytes += sum(sizes.values())
        while len(self._old) > MAX_OLD_COMMANDS:
            self._remove_oldest()

    def _make_room(self, size_bytes: int) -> bool:
        """Frees space for new output, and returns whether it could.

        Old commands are deleted until recent ones fill half of the budget. Beyond that, the largest recent
        log is shortened first.
        """
        while self.kept_bytes + size_bytes > BUDGET_BYTES:
            if self._recent_bytes > BUDGET_BYTES // 2 and self._shorten_largest():
                continue
            if self._old:
                self._remove_oldest()
            elif not self._shorten_largest():
                return False
        return True

    def _shorten_largest(self) -> bool:
        largest_first = sorted(self.recent.values(), key=lambda command: -command.log.size_bytes)
        return any(command.log.drop_oldest(before=command.unacknowledged_from) for command in largest_first)

    def _remove_oldest(self) -> None:
        folder = self._directory / next(iter(self._old))
        self._old_bytes -= self._old.pop(folder.name)
        # Deleting the record first hides the command at once, so no reader mistakes partial output for all of it.
        (folder / RECORD).unlink(missing_ok=True)
        asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)


def _measure(directory: Path) -> dict[str, int]:
    """Returns the size of each listed command's output, oldest first."""
    found = []
    for folder in directory.glob("*-*"):
        with contextlib.suppress(OSError):
            size_bytes = sum(segment.stat().st_size for segment in folder.glob("*.log"))
            found.append((folder.stat().st_mtime_ns, folder, size_bytes))
    return {folder.name: size_bytes for _, folder, size_bytes in sorted(found)}
