"""Tracks the commands of one sandbox, both running and ended."""

import asyncio
import shutil
import time
from pathlib import Path
from uuid import UUID

from hypervisor.commands.budget import RECENT_SECONDS, OutputBudget
from hypervisor.commands.command import Command
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandSpec
from hypervisor.storage.pool import PRIVATE_COMMANDS, RUNNING_COMMANDS

MAX_RUNNING = 2048


def forget_private_output(directory: Path) -> None:
    """Schedules the deletion of private output that an earlier daemon left, once readers have had time to finish."""
    for folder in directory.glob(f"{PRIVATE_COMMANDS}/*"):
        if not (directory / RUNNING_COMMANDS / folder.name).exists():
            seconds = folder.stat().st_mtime + RECENT_SECONDS - time.time()
            asyncio.get_running_loop().call_later(seconds, shutil.rmtree, folder, True)


class CommandHistory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._markers = directory / RUNNING_COMMANDS
        self._budget = OutputBudget(directory)
        self._active_at = time.monotonic()
        self.running: dict[UUID, Command] = {}

        for marker in self._markers.glob("*"):
            command = Command.load(self._folder_of(marker.name))
            if command and command.running:
                self._track(command)
            else:
                marker.unlink()

    @property
    def idle_seconds(self) -> float:
        return 0 if self.running else time.monotonic() - self._active_at

    @property
    def kept_bytes(self) -> int:
        return self._budget.kept_bytes

    def note_activity(self) -> None:
        self._active_at = time.monotonic()

    def find(self, command_id: UUID) -> Command | None:
        if command := self._budget.recent.get(command_id):
            return command

        command = Command.load(self._folder_of(command_id))
        if command:
            # Only a power cut leaves a command recorded as running without its marker file.
            command.finish("interrupted")
        return command

    def add(self, spec: CommandSpec) -> Command:
        if len(self.running) >= MAX_RUNNING:
            message = f"A sandbox runs at most {MAX_RUNNING} commands at once. Wait for one, or kill one."
            raise HostError(message, code="rate_limited")

        self._markers.mkdir(parents=True, exist_ok=True)
        (self._markers / str(spec.id)).touch()
        parent = self._directory / PRIVATE_COMMANDS if spec.private else self._directory
        return self._track(Command.create(parent / str(spec.id), spec))

    def discard(self, command: Command) -> None:
        """Removes a command that never began."""
        command.finish("interrupted")
        self._budget.discard(command)

    def interrupt_all(self) -> None:
        for command in list(self.running.values()):
            command.finish("interrupted")

    def _folder_of(self, command_id: UUID | str) -> Path:
        private = self._directory / PRIVATE_COMMANDS / str(command_id)
        return private if private.exists() else self._directory / str(command_id)

    def _track(self, command: Command) -> Command:
        self.running[command.id] = command
        command.on_finish = self._on_finish
        self._budget.add(command)
        return command

    def _on_finish(self, command: Command) -> None:
        del self.running[command.id]
        self.note_activity()
        (self._markers / str(command.id)).unlink(missing_ok=True)
        self._budget.retire_later(command)
