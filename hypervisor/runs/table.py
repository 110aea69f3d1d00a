"""The runs that a host has a record of. Apart from the live ones, those are the paused and the unsettled."""

import shutil
import time
from collections.abc import Iterator
from uuid import UUID

from hypervisor.runs.run import Run

# For this long after a run's end, a delayed request to start that run is ignored.
TOMBSTONE_SECONDS = 3600


class RunTable:
    def __init__(self) -> None:
        self._runs: dict[UUID, Run] = {}
        self._tombstones: dict[UUID, float] = {}

    def __iter__(self) -> Iterator[Run]:
        return iter(list(self._runs.values()))

    def __contains__(self, run_id: object) -> bool:
        return run_id in self._runs

    def get(self, run_id: UUID | None) -> Run | None:
        return self._runs.get(run_id) if run_id else None

    def add(self, run: Run) -> Run:
        self._runs[run.spec.id] = run
        return run

    def live(self, sandbox_id: UUID) -> list[Run]:
        return [run for run in self._runs.values() if run.spec.sandbox_id == sandbox_id and not run.ended]

    def all_paused(self, sandbox_id: UUID) -> list[Run]:
        return [run for run in self._runs.values() if run.spec.sandbox_id == sandbox_id and run.pause]

    def paused(self, sandbox_id: UUID) -> Run | None:
        """Returns the run whose memory the sandbox has. A crash may have left the records of earlier ones."""
        runs = self.all_paused(sandbox_id)
        memory = runs[0].context.memory.load() if runs else None
        return next((run for run in runs if not memory or run.spec.id == memory.spec.id), None)

    def with_terminals(self, sandbox_id: UUID) -> Run | None:
        """Returns the run that has the sandbox's terminals now. A resume moves them from one run to the next."""
        runs = [run for run in self if run.spec.sandbox_id == sandbox_id and not run.spec.for_file_access]
        live = next((run for run in runs if run.has_started and not (run.ended or run.pause)), None)
        return live or self.paused(sandbox_id) or next(reversed(runs), None)

    def drop(self, run: Run) -> None:
        shutil.rmtree(run.directory, ignore_errors=True)
        self._runs.pop(run.spec.id, None)
        self.refuse_late_start(run.spec.id)

    def is_refused(self, run_id: UUID) -> bool:
        return run_id in self._tombstones

    def refuse_late_start(self, run_id: UUID) -> None:
        now = time.monotonic()
        self._tombstones.setdefault(run_id, now)
        while now - self._tombstones[oldest := next(iter(self._tombstones))] > TOMBSTONE_SECONDS:
            del self._tombstones[oldest]
            if not self._tombstones:
                break
