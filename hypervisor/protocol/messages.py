"""The messages of the host API.

Hosts report durations on their own monotonic clock, never times of day, so a host whose clock is off still
bills correctly.
"""

import hashlib
import socket
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

from pydantic import BaseModel, ConfigDict, Field

from hypervisor.agent.frames import LARGE_WINDOW, WINDOW

VERSION = 7
VERSION_HEADER = "Sandglass-Host-API"
# The `Upgrade` header of the request that turns a connection into one that carries streams.
STREAMS_PROTOCOL = "sandglass-streams"
MAX_MOUNTS = 4
MAX_FORKS = 100
# The slowest rate at which saved memory is expected to load.
RESTORE_MIB_PER_SECOND = 50
MAX_LAYERS = 256
MAX_IMAGE_FILES = 2_000_000
# A host's id for a user's image begins with this, and a runtime's id never does.
IMAGE_PREFIX = "sha256-"
# The git proxy's port on loopback in every guest. It is above Linux's range of ephemeral ports.
GIT_PORT = 61418

# With these options, a connection to an unreachable host fails in about ten seconds, whatever the call's timeout.
KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]

_DIGEST = r"^sha256:[0-9a-f]{64}$"

ImageId = Annotated[str, Field(pattern=rf"^{IMAGE_PREFIX}[0-9a-f]{{64}}$")]
Isolation = Literal["microvm", "emulated-microvm", "gvisor"]
RunState = Literal["starting", "running", "stopping", "ended"]
EndCause = Literal[
    "stopped",
    "paused",
    "lease_ended",
    "powered_off",
    "crashed",
    "unresponsive",
    "failed",
    "host_shutdown",
    "out_of_memory",
    "out_of_processes",
    "host_disk_full",
    "host_disk_error",
]
CommandState = Literal["queued", "running", "exited", "timed_out", "killed", "interrupted"]


class Message(BaseModel):
    """A field with an alias has that name in the records that hosts have stored."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, hide_input_in_errors=True)


class NetworkPolicy(Message):
    """What a sandbox may reach. `allow` has IPv4 ranges in CIDR form, and lower-case names that may begin with `*.`."""

    mode: Literal["open", "none", "allow"] = "open"
    allow: list[str] = []

    @property
    def ranges(self) -> list[str]:
        return [entry for entry in self.allow if "/" in entry] if self.mode == "allow" else []

    @property
    def has_names(self) -> bool:
        return self.mode == "allow" and any("/" not in entry for entry in self.allow)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def allows(self, name: str) -> bool:
        if self.mode != "allow":
            return self.mode == "open"
        return any(
            name.endswith(entry[1:]) if entry.startswith("*.") else name == entry for entry in self.allow
        )


class BoundSecret(Message):
    """A secret that the guest knows only as `placeholder`. Each host is a name and a port, and may begin with `*.`."""

    id: UUID
    placeholder: str
    value: str = Field(repr=False)
    hosts: list[tuple[str, int]]

    def is_for(self, name: str, port: int) -> bool:
        """As in a certificate, a wildcard stands for one label."""
        return (name, port) in self.hosts or (f"*.{name.partition('.')[2]}", port) in self.hosts


class Secrets(Message):
    """What a run's egress proxy needs in order to put secrets into requests. A host never writes this to its disk."""

    # A host ignores a version that is older than the one it has.
    version: int = 0
    bound: list[BoundSecret] = []
    # In PEM: the authority that the guest is to trust, and a key with that authority's certificate for the hosts.
    authority: str = ""
    certificate: str = Field("", repr=False)

    @property
    def ports(self) -> list[int]:
        return sorted({port for secret in self.bound for _, port in secret.hosts})


class SecretUse(Message):
    """A secret was sent to a host. A proxy records this once an hour for each pair."""

    # These identify the record to the host that made it.
    log: UUID
    end: int
    sandbox_id: UUID
    secret_id: UUID
    host: str = Field(max_length=260)


class MountSpec(Message):
    drive_id: UUID
    path: str
    size_gib: int = Field(ge=1)
    # A read-only mount gets a copy of the drive, taken at this start.
    read_only: bool = False
    # False once a drive has been written to, so that a missing drive is an error and not replaced by an empty one.
    may_create: bool = False


class MountReport(Message):
    """One drive's use by a run. Traffic is counted from the moment that the run is `running`."""

    read_bytes: int = 0
    written_bytes: int = 0
    # The space that the drive takes on its host. Only the run that writes to the drive reports this.
    used_bytes: int | None = None


class Layer(Message, frozen=True):
    """One layer of an image. `digest` and `size` are those of its blob, and `diff_id` is that of the tar inside."""

    digest: str = Field(pattern=_DIGEST)
    diff_id: str = Field(pattern=_DIGEST)
    size: int = Field(ge=0)


class ImageSpec(Message):
    """An image's files. Hosts share nothing between workspaces, so no workspace can tell what another has."""

    workspace_id: UUID
    layers: list[Layer] = Field(max_length=MAX_LAYERS)

    @property
    def id(self) -> str:
        return self.id_of_first(len(self.layers))

    def id_of_first(self, count: int) -> str:
        names = [str(self.workspace_id), *(layer.digest + layer.diff_id for layer in self.layers[:count])]
        return IMAGE_PREFIX + hashlib.sha256(" ".join(names).encode()).hexdigest()


class ImageDelivery(Message):
    """The line that comes before the blobs of the layers from `first` on."""

    image: ImageSpec
    first: int
    max_bytes: int


class ImageReport(Message):
    # How many of the image's first layers the host has unpacked already.
    layers: int
    # The size of the image's files, once the host has them all.
    size_bytes: int | None = None


class Environment(Message):
    """What a sandbox's commands get by default, and what else its agent sets up."""

    variables: dict[str, str] = {}
    user: str = "root"
    workdir: str = "/workspace"
    # By default, commands read the shell profile only once it differs from the image's.
    always_reads_profile: bool = False
    has_docker: bool = False
    # The agent adds nothing to the files of a sandbox that builds an image.
    is_for_build: bool = False


class RunSpec(Message):
    id: UUID
    sandbox_id: UUID
    host_name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    vcpus: int = Field(ge=1)
    memory_mib: int = Field(ge=256)
    disk_gib: int = Field(ge=1)
    # False once a sandbox has run, so that a missing disk is an error and not replaced by an empty one.
    may_create_disk: bool
    # The snapshot to copy the disk from, if the disk has to be created.
    snapshot_id: UUID | None = None
    # Where the memory comes from, if the machine is not to boot: the sandbox's own pause, or the snapshot. The
    # run boots from the disk if that memory cannot be restored, unless it is a fork.
    memory_from: Literal["pause", "snapshot", "fork"] | None = None
    # Empty for the default image. A start fails with `image_missing` if the host does not have this or a source.
    image_id: str = Field("", pattern=rf"^({IMAGE_PREFIX}[0-9a-f]{{64}})?$")
    # The images that a build copies from. They take the place of drives.
    source_ids: list[ImageId] = Field([], max_length=MAX_MOUNTS)
    environment: Environment = Environment()
    mounts: list[MountSpec] = Field([], max_length=MAX_MOUNTS)
    # The lease is counted from the moment that the run is `running`.
    lease_seconds: float = Field(ge=0)
    network: NetworkPolicy = NetworkPolicy()
    secrets: Secrets = Secrets()
    # Marks a file-access boot, which the host starts to read a stopped sandbox's files. The host does not
    # report such a run, so it is free.
    for_file_access: bool = Field(default=False, validation_alias="visit", serialization_alias="visit")


class PauseSpec(Message):
    # If the memory cannot be saved, the machine is frozen in place. Otherwise the pause fails with `cannot_save`.
    may_freeze: bool = False
    # The pause fails with `conflict` unless the run has been idle for this long.
    idle_seconds: float = 0


class ForkSpec(Message):
    # Each of these names the same snapshot, which the host makes and then deletes.
    runs: list[RunSpec] = Field(min_length=1, max_length=MAX_FORKS)


class PauseReport(Message):
    memory_bytes: int = 0
    # Why the memory could not be saved. The machine then keeps it, and is frozen in place.
    frozen_because: str = ""


class SnapshotReport(Message):
    # This includes the memory.
    used_bytes: int
    memory_bytes: int = 0
    # The commands that were running in the saved memory.
    commands: list[UUID] = []


class TerminalReport(Message):
    id: UUID
    # What the portal said about whoever opened the terminal. The host only stores it.
    owner: dict[str, Any]
    state: CommandState
    exit_code: int | None = None
    seconds: float
    # Whether the portal has audited the terminal's end.
    is_settled: bool = False


class Use(Message):
    """What a run takes of its host. The peaks are since this daemon began or adopted the run."""

    cpu_cores: float = 0.0
    memory_bytes: int = 0
    peak_cpu_cores: float = 0.0
    peak_memory_bytes: int = 0
    # The time since it was last busy, began a command, or passed a byte on a stream.
    quiet_seconds: float = 0


class RunReport(Message):
    id: UUID
    state: RunState
    # How long the run has been `running`, or was. None if it never reached that state.
    seconds: float | None = None
    lease_seconds: float = 0
    cause: EndCause | None = None
    detail: str = ""
    from_boot_snapshot: bool = False
    from_warm_pool: bool = False
    # Why a run that was to restore memory has booted from its disk.
    memory_lost_because: str = ""
    # For a run with the memory of another sandbox: each of its commands, and the one there that it continues.
    inherited_commands: dict[UUID, UUID] = {}
    # Set if the cause is `paused`.
    pause: PauseReport | None = None
    # This includes queued commands.
    running_commands: list[UUID] = []
    # These are the terminals that are running, or whose end the portal has yet to audit.
    terminals: list[TerminalReport] = []
    network_digest: str = ""
    # None if the host has lost the run's secrets.
    secrets_version: int | None = 0
    # The time since it was busy, or since the last command, terminal or connection ended. Zero while any is open.
    idle_seconds: float = 0
    use: Use = Use()
    disk_bytes: int | None = None
    # These are in the same order as `RunSpec.mounts`.
    mounts: list[MountReport] = []


class WarmPoolCounts(Message):
    """What a host's warm pool holds, or should hold. All of its disks have the same size."""

    disk_gib: int = 0
    # The number of blank disks, which is also the number of spare network interfaces.
    blank_disks: int = 0
    # For each size of warm machine: its vCPUs, its MiB of memory, and the number of machines.
    machines: list[tuple[int, int, int]] = []
    # For other images, snapshots and disk sizes that are in demand: the most machines of one kind, and their memory.
    most_of_a_kind: int = 0
    demand_memory_mib: int = 0


class HostReport(Message):
    # A random id that a host generates once, so that the portal never confuses two machines.
    identity: str = ""
    isolation: Isolation
    region: str = "local"
    cores: int
    memory_mib: int
    accepting: bool
    disk_is_low: bool = False
    runs: list[RunReport]
    warm_pool_target: WarmPoolCounts = WarmPoolCounts()
    warm_pool_ready: WarmPoolCounts = WarmPoolCounts()
    # The warm machines that are there because of demand.
    warm_on_demand: int = 0
    # The images that the host's disks need and that it lacks, as after a restore.
    missing_images: list[str] = []
    # These are reported until the portal has audited them.
    secret_uses: list[SecretUse] = []
    # The hosts from which pip, npm and apt install in the default image.
    package_hosts: dict[str, list[str]] = {}


class CommandSpec(Message):
    id: UUID
    argv: list[str] = Field(min_length=1)
    # The first word of `argv` stands for a shell, and the agent picks one that the image has.
    is_for_shell: bool = False
    # The command is one of Sandglass's own scripts, so the runtime's tools come first on its PATH.
    uses_tools: bool = False
    # Left empty, these are the sandbox's defaults.
    cwd: str = ""
    user: str = ""
    env: dict[str, str] = {}
    timeout_seconds: float | None = None
    stdin: bool = False
    # All of the command's input, for a command that has no client to send it.
    input: str | None = None
    # A foreground command waits for its client to read, instead of dropping old output.
    foreground: bool = False
    # A queued command is only registered, so that clients can wait for it. It begins when the spec is sent
    # again with `queued` off.
    queued: bool = False
    # The rows and columns of a terminal to run the command on.
    terminal: tuple[int, int] | None = None
    # A private command's output goes straight to its client, and is not logged.
    private: bool = False
    # The command gets the variables that the user's shell profile exports.
    uses_profile: bool = False
    # Tokens, and the values of the command's variables, are masked in its output.
    masks_output: bool = False
    # If false, the command keeps its sandbox from being idle only by being busy, as a service does.
    keeps_awake: bool = True

    def for_agent(self) -> dict[str, Any]:
        # A logged command on a terminal is fed by a program, which cannot press Ctrl-D.
        options = {"operation": "process", "types_end_of_file": not self.private}
        return options | self.model_dump(exclude={"id", "queued", "private", "keeps_awake"})


class StreamSpec(Message):
    """What a portal opens on a channel.

    The host serves four operations itself. `command` starts a listed command and attaches as its client, `log`
    reads a listed command's output, `terminal` opens a terminal or attaches to one, and `git_requests` listens for
    the git connection requests of all sandboxes. Any other operation is the agent's, and gets `arguments`.
    """

    operation: str
    sandbox_id: UUID
    # None for an operation that only reads files, for which the host may start a file-access boot.
    run_id: UUID | None = None
    # Opening a stream with the same id again resumes it.
    id: UUID = Field(default_factory=uuid4)
    # Where in the output to begin. A negative offset counts back from the end.
    offset: int = 0
    # The client has been attached before, so the request must not make a second stream.
    must_exist: bool = False
    window: int = WINDOW
    # How long the stream waits for a client who has lost its connection.
    grace_seconds: float = 0
    # If false, a log is read only up to its present end.
    follow: bool = True
    command: CommandSpec | None = None
    owner: dict[str, Any] = {}
    arguments: dict[str, Any] = {}
    # The operation writes many files, so the host flushes the disks before it reports success.
    flushes_disks: bool = False
    request_id: str = ""

    @property
    def input_window(self) -> int:
        return LARGE_WINDOW if self.operation == "upload" else WINDOW


class GitConnectionRequest(Message, frozen=True):
    """Tells the portal that a connection in this run is waiting for the git proxy."""

    sandbox_id: UUID
    run_id: UUID


class CommandReport(Message):
    id: UUID
    state: CommandState
    exit_code: int | None = None
    seconds: float
    output_bytes: int
    # Output before this offset has been deleted from the log.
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
