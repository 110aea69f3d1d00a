"""The surroundings of a run."""

from dataclasses import dataclass
from pathlib import Path

from hypervisor.backends.base import Backend
from hypervisor.commands.history import CommandHistory
from hypervisor.runs.git_requests import GitRequestQueue
from hypervisor.storage.memory import MemoryFolder
from hypervisor.storage.store import Store


@dataclass(frozen=True)
class RunContext:
    """What a run needs from its host and its sandbox."""

    backend: Backend
    store: Store
    sandbox_directory: Path
    history: CommandHistory
    git_requests: GitRequestQueue

    @property
    def memory(self) -> MemoryFolder:
        return MemoryFolder.of(self.sandbox_directory)
