"""The documents of the host API.

Hosts report durations on their own monotonic clock, never times of day, so a host whose clock is
off still bills correctly.
"""

from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

VERSION = 1

Isolation = Literal["microvm", "emulated-microvm"]
RunState = Literal["starting", "running", "stopping", "ended"]
EndCause = Literal[
    "stopped", "lease_ended", "powered_off", "crashed", "unresponsive", "failed", "host_shutdown"
]
CommandState = Literal["running", "exited", "timed_out", "killed", "interrupted"]


class RunSpec(BaseModel):
    id: UUID
    sandbox_id: UUID
    host_name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    vcpus: int = Field(ge=1)
    memory_mib: int = Field(ge=256)
    disk_gib: int = Field(ge=1)
    # Once a sandbox has run, a missing disk is an error and never an empty new one.
    may_create_disk: bool
    # Counted from the moment the run is `running`.
    lease_seconds: float = Field(ge=0)


class RunReport(BaseModel):
    id: UUID
    state: RunState
    # How long it has been `running`, or was. None if it never got there.
    seconds: float | None = None
    lease_seconds: float = 0
    cause: EndCause | None = None
    detail: str = ""
    from_template: bool = False
    running_commands: list[UUID] = []


class HostReport(BaseModel):
    version: int
    isolation: Isolation
    cores: int
    memory_mib: int
    accepting: bool
    runs: list[RunReport]


class CommandSpec(BaseModel):
    id: UUID
    argv: list[str] = Field(min_length=1)
    cwd: str = "/workspace"
    user: str = "root"
    env: dict[str, str] = {}
    timeout_seconds: float | None = None
    stdin: bool = False
    # A foreground command waits for its client instead of letting old output go.
    foreground: bool = False


class CommandReport(BaseModel):
    id: UUID
    state: CommandState
    exit_code: int | None = None
    seconds: float
    output_bytes: int
    # Output before this offset has left the log.
    first_offset: int
