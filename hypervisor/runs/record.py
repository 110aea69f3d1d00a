"""The record of a run on the host's disk, from which a later daemon adopts the run."""

import contextlib
from pathlib import Path
from uuid import UUID

from pydantic import Field

from hypervisor.protocol.messages import EndCause, Environment, Message, PauseReport, RunSpec
from hypervisor.storage.memory import MachineParts
from hypervisor.system.records import read_record, write_record

FORMAT = 1


class Pause(PauseReport):
    """How a run ended that was paused. The host keeps such a run until the sandbox resumes, stops or is deleted."""

    at: float
    # The portal has settled the run, so it is no longer reported.
    is_settled: bool = False


class Record(Message):
    """Times are on the monotonic clock, so after a reboot only the differences between them are meaningful."""

    format: int = FORMAT
    spec: RunSpec
    ready_at: float | None = None
    lease_seconds: float
    from_boot_snapshot: bool = Field(
        default=False, validation_alias="from_template", serialization_alias="from_template"
    )
    from_warm_pool: bool = False
    detail: str = ""
    # The cause to report if the machine crashed: the resource limit that it hit, if any.
    crash_cause: EndCause = "crashed"
    # The counters of each drive's loop device when the run began.
    traffic_before: list[tuple[int, int]] = []
    # Set once a machine has been launched.
    parts: MachineParts | None = None
    memory_lost_because: str = ""
    inherited_commands: dict[UUID, UUID] = {}
    # The guest may be paused for a save. A daemon that adopts the run makes it carry on.
    is_interrupted: bool = False
    # The guest has been restored, and has yet to be told its new address and name.
    is_restored: bool = False
    pause: Pause | None = None

    @classmethod
    def load(cls, directory: Path) -> "Record | None":
        document = read_record(directory / "run.json", newest_format=FORMAT)
        return cls.model_validate(document) if document else None

    def save(self, directory: Path, *, durable: bool = False) -> None:
        write_record(directory / "run.json", self.model_dump(mode="json"), durable=durable)


def save_environment(sandbox_directory: Path, environment: Environment) -> None:
    """Keeps the user and the folder, which give a path the same meaning in a file-access boot. Each start does so."""
    if paths := environment.model_dump(include={"user", "workdir"}, exclude_defaults=True):
        with contextlib.suppress(OSError):
            write_record(sandbox_directory / "environment.json", {"format": FORMAT} | paths, durable=False)


def load_environment(sandbox_directory: Path) -> Environment:
    return Environment.model_validate(read_record(sandbox_directory / "environment.json") or {})
