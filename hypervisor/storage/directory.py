"""The layout of a host's directory, and the choices stored there, such as the image for new sandboxes."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import Runtime, RuntimeStore
from hypervisor.storage.pool import Pool
from hypervisor.system.records import read_record, write_record

FORMAT = 1


@dataclass(frozen=True)
class HostDirectory:
    path: Path

    @property
    def socket(self) -> Path:
        return self.path / "api.sock"

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def warm(self) -> Path:
        """Has a folder for each warm machine, as `runs` has for each run."""
        return self.path / "warm"

    @property
    def pool(self) -> Pool:
        return Pool(self.path / "pool")

    @property
    def _choices(self) -> Path:
        return self.path / "host.json"

    def create(self) -> None:
        """Creates the folders. The portal's user can reach the socket, and can see nothing else."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o711)
        for folder in (self.runs, self.warm):
            folder.mkdir(mode=0o700, exist_ok=True)

    @contextlib.contextmanager
    def opened_pool(self) -> Iterator[None]:
        """Mounts the pool for work outside the daemon. Machines of an earlier daemon may still be using it."""
        self.pool.open()
        try:
            yield
        finally:
            machines = [*self.runs.glob("*/cgroup.json"), *self.warm.glob("*/cgroup.json")]
            self.pool.close(is_unused=not machines)

    def choices(self) -> dict[str, Any]:
        return read_record(self._choices, newest_format=FORMAT) or {"format": FORMAT}

    def choose(self, **choices: Any) -> None:
        write_record(self._choices, self.choices() | choices)

    def identity(self) -> str:
        if "identity" not in self.choices():
            self.choose(identity=uuid.uuid4().hex)
        return str(self.choices()["identity"])

    def hold_runtimes(self, runtime_ids: set[str], *, only: bool = False) -> None:
        """Protects these images and the current one from pruning. With `only`, all other images are released."""
        RuntimeStore().hold(self.path, runtime_ids | {str(self.choices()["image"])}, only=only)

    def current_runtime(self) -> Runtime:
        return RuntimeStore().get(str(self.choices()["image"]))

    def ensure_runtime(self, *, add: list[str], remove: list[str], rebuild: bool) -> Runtime:
        packages = sorted({*self.choices().get("extra_packages", []), *add} - set(remove))
        runtime = ensure_runtime(RuntimeStore(), Recipe(tuple(packages)), rebuild=rebuild)
        self.choose(image=runtime.id, extra_packages=packages)
        self.hold_runtimes(set())
        return runtime
