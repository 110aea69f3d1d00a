"""The documents of the host API.

Hosts report durations on their own monotonic clock, never times of day, so a host whose clock is
off still bills correctly.
"""

import hashlib
import socket
import struct
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

VERSION = 2
VERSION_HEADER = "Sandglass-Host-API"
# Of each binary message on a command's stream: which of its streams, and the offset there.
STREAM_HEADER = struct.Struct(">BQ")
MAX_MOUNTS = 4
# On loopback in every guest. It lies above the ports that Linux hands out by itself.
GIT_PORT = 61418

# A connection to a host that has been cut off ends within about ten seconds, however long the call may take.
KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]

Isolation = Literal["microvm", "emulated-microvm", "gvisor"]
RunState = Literal["starting", "running", "stopping", "ended"]
EndCause = Literal[
    "stopped",
    "lease_ended",
    "powered_off",
    "crashed",
    "unresponsive",
    "failed",
    "host_shutdown",
    "out_of_memory",
    "out_of_processes",
    "host_disk_full",
]
CommandState = Literal["queued", "running", "exited", "timed_out", "killed", "interrupted"]


class Message(BaseModel):
    """A field with an alias has that name in JSON, which hosts and agents of earlier releases rely on."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class NetworkPolicy(Message):
    """`allow` has IPv4 ranges in CIDR form, and lower-case host names that may begin with `*.`."""

    mode: Literal["open", "none", "allow"] = "open"
    allow: list[str] = []

    @property
    def ranges(self) -> list[str]:
        return [entry for entry in self.allow if "/" in entry] if self.mode == "allow" else []

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def allows(self, name: str) -> bool:
        if self.mode != "allow":
            return self.mode == "open"
        return any(
            name.endswith(entry[1:]) if entry.startswith("*.") else name == entry for entry in self.allow
        )


class MountSpec(Message):
    drive_id: UUID
    path: str
    size_gib: int = Field(ge=1)
    # A copy as of this start, in place of the drive itself.
    read_only: bool = False
    # Once a drive has been written to, a missing one is an error and never an empty new one.
    may_create: bool = False


class MountReport(Message):
    """Traffic is counted from the moment that the run is `running`."""

    read_bytes: int = 0
    written_bytes: int = 0
    # What the drive takes on its host. Only its writer's run says.
    used_bytes: int | None = None


class RunSpec(Message):
    id: UUID
    sandbox_id: UUID
    host_name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    vcpus: int = Field(ge=1)
    memory_mib: int = Field(ge=256)
    disk_gib: int = Field(ge=1)
    # Once a sandbox has run, a missing disk is an error and never an empty new one.
    may_create_disk: bool
    # What the disk is copied from, if it has to be created.
    snapshot_id: UUID | None = None
    mounts: list[MountSpec] = Field([], max_length=MAX_MOUNTS)
    # Counted from the moment the run is `running`.
    lease_seconds: float = Field(ge=0)
    network: NetworkPolicy = NetworkPolicy()
    # The host's own boot of a stopped sandbox, to read its files. It is not reported, and so is free.
    for_file_access: bool = Field(default=False, validation_alias="visit", serialization_alias="visit")


class RunReport(Message):
    id: UUID
    state: RunState
    # How long it has been `running`, or was. None if it never got there.
    seconds: float | None = None
    lease_seconds: float = 0
    cause: EndCause | None = None
    detail: str = ""
    from_boot_snapshot: bool = Field(
        default=False, validation_alias="from_template", serialization_alias="from_template"
    )
    from_warm_pool: bool = False
    # Queued ones too.
    running_commands: list[UUID] = []
    network_digest: str = ""
    # Since the last command, terminal or connection ended. Zero while there is one.
    idle_seconds: float = 0
    disk_bytes: int | None = None
    # In the order of the spec's.
    mounts: list[MountReport] = []


class WarmPoolCounts(Message):
    """What is made ahead of time. All of its disks are of one size."""

    disk_gib: int = 0
    # How many blank disks, and as many network ports.
    blank_disks: int = Field(default=0, validation_alias="parts", serialization_alias="parts")
    # The warm pools: vCPUs, MiB of memory, and how many.
    machines: list[tuple[int, int, int]] = []


class HostReport(Message):
    # Made up once, so that two machines are never taken for one.
    identity: str = ""
    isolation: Isolation
    region: str = "local"
    cores: int
    memory_mib: int
    accepting: bool
    disk_is_low: bool = False
    runs: list[RunReport]
    warm_pool_target: WarmPoolCounts = Field(
        default=WarmPoolCounts(), validation_alias="stock_wanted", serialization_alias="stock_wanted"
    )
    warm_pool_ready: WarmPoolCounts = Field(
        default=WarmPoolCounts(), validation_alias="stock_ready", serialization_alias="stock_ready"
    )


class CommandSpec(Message):
    id: UUID
    argv: list[str] = Field(min_length=1)
    cwd: str = "/workspace"
    user: str = "root"
    env: dict[str, str] = {}
    timeout_seconds: float | None = None
    stdin: bool = False
    # A foreground command waits for its client instead of letting old output go.
    foreground: bool = False
    # It only takes its place, where clients can wait for it, until it is sent again without this.
    queued: bool = False
    # Rows and columns, to run it on a terminal.
    terminal: tuple[int, int] | None = None
    # A host and a port to connect to, in place of running anything.
    connect: tuple[str, int] | None = None
    # It is the connection that has waited longest for the git proxy.
    accepts_git_connection: bool = Field(
        default=False, validation_alias="answers_knock", serialization_alias="answers_knock"
    )
    # Its output is not kept, and it is hung up on if its client does not return.
    private: bool = False
    # If not, its client never returns: output goes once it is acknowledged, and leaving hangs up at once.
    resumable: bool = True
    # It gets the variables that the user's shell profile exports.
    uses_profile: bool = False
    # The values of its variables, and tokens, are masked in its output.
    masks_output: bool = False

    def for_agent(self) -> dict[str, Any]:
        for_the_host = {"id", "foreground", "queued", "private", "resumable"}
        return {"command": self.id.hex, **self.model_dump(exclude=for_the_host)}


class GitConnectionRequest(Message, frozen=True):
    """In this run, a connection waits for the git proxy."""

    sandbox_id: UUID
    run_id: UUID


class CommandReport(Message):
    id: UUID
    state: CommandState
    exit_code: int | None = None
    seconds: float
    output_bytes: int
    # Output before this offset has left the log.
    first_offset: int


class Sample(Message):
    seconds_ago: float
    cpu_cores: float
    memory_bytes: float
    disk_bytes: float
    received_bytes_per_second: float
    sent_bytes_per_second: float


class BlockedConnection(Message):
    destination: str
    reason: Literal["policy", "internal"]
    count: int
    seconds_ago: float
