"""Tracks the listed commands of one sandbox, both running and ended."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from hypervisor.agent.frames import MAX_STREAMS
from hypervisor.commands.budget import OutputBudget
from hypervisor.commands.command import Command
from hypervisor.machines.link import Link
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import CommandSpec
from hypervisor.storage.copies import copy_folder
from hypervisor.storage.pool import RUNNING_COMMANDS


class CommandHistory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._markers = directory / RUNNING_COMMANDS
        self._budget = OutputBudget(directory)
        self._ended_at = time.monotonic()
        self.running: dict[UUID, Command] = {}

        for marker in self._markers.glob("*"):
            command = Command.load(directory / marker.name)
            if command and command.running:
                self._track(command)
            else:
                marker.unlink()

    @property
    def idle_seconds(self) -> float:
        is_awake = any(command.keeps_awake for command in self.running.values())
        return 0 if is_awake else time.monotonic() - self._ended_at

    @property
    def kept_bytes(self) -> int:
        return self._budget.kept_bytes

    def find(self, command_id: UUID) -> Command | None:
        if command := self._budget.recent.get(command_id):
            return command

        command = Command.load(self._directory / str(command_id))
        if command:
            # Only a power cut leaves a command recorded as running without its marker file.
            command.finish()
        return command

    def add(self, spec: CommandSpec) -> Command:
        if len(self.running) >= MAX_STREAMS:
            message = f"A sandbox runs at most {MAX_STREAMS:,} commands at once. Wait for one, or kill one."
            raise HostError(message, code="rate_limited")

        self._markers.mkdir(parents=True, exist_ok=True)
        (self._markers / str(spec.id)).touch()
        return self._track(Command.create(self._directory / str(spec.id), spec))

    def follow_all(self, link: Link) -> None:
        """Takes up the commands of a machine whose link is new."""
        for command in list(self.running.values()):
            if not command.queued:
                command.follow(link)
            elif command.is_private:
                # Its client's stream ended with the earlier link, and cannot resume.
                command.finish()

    def running_folders(self) -> list[Path]:
        return [self._markers, *(command.directory for command in self.running.values())]

    def copy_running_to(self, folder: Path) -> None:
        folder.mkdir()
        for command in self.running.values():
            if not (command.queued or command.is_private):
                command.copy_to(folder / str(command.id))

    def inherit(self, folder: Path, new_id: Callable[[UUID], UUID]) -> dict[UUID, UUID]:
        """Adds the commands that `copy_running_to` copied. Returns each one's new id, with its old id."""
        ids = {new_id(UUID(path.name)): UUID(path.name) for path in folder.glob("*")}
        for own, original in ids.items():
            self._markers.mkdir(parents=True, exist_ok=True)
            (self._markers / str(own)).touch()
            # An earlier start may have got this far, and then failed.
            shutil.rmtree(self._directory / str(own), ignore_errors=True)
            copy_folder(folder / str(original), self._directory / str(own))
            if command := Command.load(self._directory / str(own)):
                self._track(command)
        return ids

    def interrupt_all(self) -> None:
        for command in list(self.running.values()):
            command.finish()

    def _track(self, command: Command) -> Command:
        self.running[command.id] = command
        command.on_finish = self._on_finish
        self._budget.add(command)
        return command

    def _on_finish(self, command: Command) -> None:
        del self.running[command.id]
        self._ended_at = time.monotonic()
        (self._markers / str(command.id)).unlink(missing_ok=True)
        if command.rejection:
            self._budget.discard(command)
        else:
            self._budget.retire_later(command)
