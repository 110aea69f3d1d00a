"""The commands, terminals and streams in a machine, which go on from run to run for as long as its memory does."""

from functools import partial
from pathlib import Path
from uuid import UUID, uuid5

from hypervisor.commands.history import CommandHistory
from hypervisor.commands.terminals import Terminals
from hypervisor.machines.link import Link
from hypervisor.runs.activity import Activity
from hypervisor.runs.mounted_disks import Disks
from hypervisor.runs.relays import Relays
from hypervisor.storage.memory import MemoryFolder


class Sessions:
    def __init__(self, directory: Path, history: CommandHistory, disks: Disks, activity: Activity) -> None:
        self.history = history
        self.terminals = Terminals(directory / "terminals")
        self.relays = Relays(history, disks, activity)
        # During a pause, the link on which the open streams wait. It does not outlast the daemon.
        self.held_link: Link | None = None
        self._directory, self._disks, self._activity = directory, disks, activity

    def follow(self, link: Link) -> None:
        """Takes up the commands and terminals of a machine whose link is new."""
        for terminal_id in self.terminals.running:
            self.terminals.follow(link, terminal_id)
        self.history.follow_all(link)

    def stop_clocks(self) -> None:
        """The monotonic clock would mean nothing after a reboot of the host."""
        self.terminals.pause()
        for command in self.history.running.values():
            command.pause()

    def folders(self) -> list[Path]:
        """Where the running commands and terminals are recorded."""
        return [self._directory / "terminals", *self.history.running_folders()]

    def start_clocks(self) -> None:
        self.terminals.resume_in(self._directory / "terminals")
        for command in self.history.running.values():
            command.resume()

    def take_over(self, paused: "Sessions") -> None:
        self.terminals, self.relays = paused.terminals, paused.relays
        self.relays.move_to(self._disks, self._activity)
        self.start_clocks()

    def end_paused(self) -> None:
        self.terminals.interrupt_all()
        if self.held_link:
            self.held_link.close()

    def copy_to(self, folder: MemoryFolder, *, with_terminals: bool) -> None:
        self.history.copy_running_to(folder.commands)
        if with_terminals:
            self.terminals.copy_running_to(folder.terminals)

    def inherit(self, folder: MemoryFolder, sandbox_id: UUID) -> tuple[dict[UUID, UUID], dict[UUID, UUID]]:
        """Adds what `copy_to` copied. Returns the new and the old id of each command, and of each terminal."""
        new_id = partial(_id_within, sandbox_id)
        ids = self.history.inherit(folder.commands, new_id), self.terminals.inherit(folder.terminals, new_id)
        self.start_clocks()
        return ids


def _id_within(sandbox_id: UUID, original: UUID) -> UUID:
    return uuid5(sandbox_id, original.hex)
