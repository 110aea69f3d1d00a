"""The objects that the API returns. `scripts/client_schemas.py` generates this file, so do not edit it."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from sandglass.base_schema import Schema


class Identity(Schema):
    email: str
    workspace: str
    role: str
    operator: bool
    scope: str
    # The abilities that both the role and the token allow.
    abilities: list[str]


class Workspace(Schema):
    id: str
    name: str
    role: str
    sign_in_rule: str
    closed_at: datetime | None


class Member(Schema):
    email: str
    role: str
    joined_at: datetime


class Invitation(Schema):
    id: str
    email: str
    role: str
    sender: str
    emailed: bool
    expires_at: datetime
    # Returned only when the invitation is created, and not if emailed.
    link: str | None


class InvitationsMade(Schema):
    invitations: list[Invitation]
    already_members: list[str]
    # The parts of the list that are not email addresses.
    passed_over: list[str]


class Token(Schema):
    id: str
    name: str
    hint: str
    scope: str
    # The only workspace in which the token works. Null for a full token.
    workspace: str | None
    spend_cap: Decimal | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    # Made by `sandglass login`, and revoked by `sandglass logout`.
    is_login: bool
    dependents: dict[str, Any]
    # The secret. It is not shown again.
    token: str


class SshKey(Schema):
    id: str
    name: str
    fingerprint: str
    # The expiry of the token that added the key.
    expires_at: datetime | None


class AuditEvent(Schema):
    id: int
    created_at: datetime
    # Null when Sandglass itself acted.
    actor: str | None
    by_operator: bool
    address: str | None
    token_id: str | None
    token_name: str | None
    action: str
    subject_id: str
    subject_name: str
    detail: dict[str, Any]


class AuditPage(Schema):
    events: list[AuditEvent]
    next_cursor: str | None


class Webhook(Schema):
    id: str
    # The rest of the URL is kept secret.
    origin: str
    # Empty means all events.
    events: list[str]
    created_at: datetime
    # While the webhook is disabled, its events stay queued.
    disabled_at: datetime | None
    disabled_reason: str
    # The signing key. It is not shown again.
    secret: str


class Delivery(Schema):
    id: str
    event: str
    body: str
    state: str
    created_at: datetime
    due_at: datetime | None
    attempts: list[dict[str, Any]]


class DeliveryPage(Schema):
    deliveries: list[Delivery]
    next_cursor: str | None


class Balance(Schema):
    currency: str
    allowance: Decimal
    prepaid: Decimal
    reserved: Decimal
    available: Decimal
    arrears: Decimal
    allowance_minutes: int
    monthly_budget: Decimal | None
    alerts: list[str]


class Usage(Schema):
    month: str
    currency: str
    total: Decimal
    seconds: int
    forecast: Decimal | None
    by_day: dict[str, str]
    by_meter: list[dict[str, Any]]
    by_sandbox: list[dict[str, Any]]
    by_size: list[dict[str, Any]]
    by_person: list[dict[str, Any]]
    by_label: list[dict[str, Any]]


class SpendingSeries(Schema):
    name: str
    total: Decimal
    # One for each of `starts`.
    amounts: list[Decimal]


class SpendingChange(Schema):
    by: str
    key: str
    before: Decimal
    now: Decimal


class Spending(Schema):
    first: str
    last: str
    currency: str
    total: Decimal
    step: str
    # The first day of each step.
    starts: list[str]
    # The five dearest, and then the rest. They add up to `total`.
    series: list[SpendingSeries]
    first_before: str
    last_before: str
    total_before: Decimal
    # The three largest among labels, people and sizes each.
    changes: list[SpendingChange]


class Budget(Schema):
    label: str | None
    person: str | None
    amount: Decimal
    # In this month.
    spent: Decimal


class Company(Schema):
    name: str
    address: str
    tax_id: str
    # Such as a purchase order or a cost centre.
    reference: str
    # Who gets each statement besides the owners and finance.
    emails: list[str]


class Statement(Schema):
    month: str
    currency: str
    closed_at: datetime | None
    opening: Decimal
    lines: list[dict[str, Any]]
    rounding: Decimal
    closing: Decimal
    charged: Decimal


class LedgerPage(Schema):
    postings: list[dict[str, Any]]
    next_cursor: str | None


class Price(Schema):
    size: str
    multiplier: Decimal
    price_per_hour: Decimal
    minimum_seconds: int
    increment_seconds: int
    persistent_increment_seconds: int


class Rate(Schema):
    meter: str
    unit: str
    price: Decimal
    # Units that are free each month.
    included: int


class Prices(Schema):
    prices: list[Price]
    meters: list[Rate]


class Size(Schema):
    name: str
    vcpus: int
    memory_mib: int
    multiplier: Decimal
    price_per_hour: Decimal | None
    available: bool
    reason: str | None


class WorkspacePolicy(Schema):
    network: dict[str, Any]
    network_enforced: bool
    max_running_sandboxes: int
    max_concurrent_commands: int
    max_frozen_gib: int
    longest_lifetime_seconds: int
    presets_only: bool
    agents_share_previews: bool


class ServiceAccount(Schema):
    name: str
    # What sandboxes, usage, budgets and the audit log know the account by.
    email: str
    role: str
    scope: str
    hint: str
    spend_cap: Decimal | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    # The secret. Only creating and rotating return it.
    token: str | None


class GitProfile(Schema):
    name: str
    email: str
    # The repository that is installed in your sandboxes.
    dotfiles: str | None


class Limits(Schema):
    max_running: int | None
    largest_size: str | None
    monthly_spend: Decimal | None


class Developer(Schema):
    max_running: int | None
    largest_size: str | None
    monthly_spend: Decimal | None
    email: str
    running: int
    # In this month.
    spent: Decimal


class Developers(Schema):
    defaults: Limits
    developers: list[Developer]


class Preset(Schema):
    name: str
    description: str
    # As for a new sandbox, but `env` has only the variables' names.
    options: dict[str, Any]
    saved_by: str
    saved_at: datetime


class Overview(Schema):
    running: int
    running_over_time: list[dict[str, Any]]
    failure_count: int
    # Starts that failed, by person and cause.
    failures: list[dict[str, Any]]
    expiring_count: int
    # Within a day.
    expiring: list[dict[str, Any]]
    idle_count: int
    idle: list[dict[str, Any]]
    oversized: list[dict[str, Any]]
    # For two weeks.
    unused: list[dict[str, Any]]


class Terminal(Schema):
    id: str
    origin: str
    line: str
    opened_at: datetime


class TerminalShare(Schema):
    id: str
    sandbox: str
    terminal_id: str
    owner: str
    person: str
    may_type: bool


class Repository(Schema):
    id: str
    url: str
    forge: str
    writable: bool
    workflows: bool
    credential: str
    creator: str
    created_at: datetime


class SshGateway(Schema):
    host: str
    port: int
    host_key: str
    workspace: str


class FileInfo(Schema):
    size: int
    mode: int
    modified: int
    uid: int
    gid: int
    # In a recursive listing, this is the path below the listed folder.
    name: str
    kind: str
    target: str | None
    path: str
    entries: list[dict[str, Any]]
    # The number of entries directly in the folder that match `search`.
    count: int
    has_more: bool


class BlockedConnection(Schema):
    destination: str
    reason: str
    count: int
    at: datetime


class Sample(Schema):
    at: datetime
    cpu_cores: float
    memory_bytes: float
    disk_bytes: float
    received_bytes_per_second: float
    sent_bytes_per_second: float


class Mount(Schema):
    path: str
    drive: str
    read_only: bool


class Registry(Schema):
    id: str
    host: str
    username: str
    plain_http: bool
    creator: str
    created_at: datetime


class Secret(Schema):
    name: str
    # With none, the secret is an ordinary variable that a sandbox can read.
    hosts: list[str]
    # What a sandbox has in place of the value, if there are hosts.
    placeholder: str | None
    # `admins`, `developers`, or the addresses of some developers.
    attachable_by: list[str]
    # Whether those people's agent tokens may attach it too.
    agents: bool
    # How many sandboxes have it. Only owners and admins see this.
    sandboxes: int | None
    saved_by: str
    saved_at: datetime
    # When it was last sent to a host, to within an hour.
    last_used_at: datetime | None
    # True after a change that a host has yet to get, because it did not answer.
    pending: bool


class ShareLink(Schema):
    id: str
    creator: str
    expires_at: datetime


class Preview(Schema):
    port: int
    public: bool
    # Null unless the preview is public only for a time.
    public_until: datetime | None
    # The share links that still work, without their secrets.
    links: list[ShareLink]
    keep_host: bool
    # The share link, if the request has made one. It is not shown again.
    url: str


class Port(Schema):
    port: int
    public: bool
    # Null unless the preview is public only for a time.
    public_until: datetime | None
    # The share links that still work, without their secrets.
    links: list[ShareLink]
    keep_host: bool
    # Null unless the port is exposed.
    url: str | None
    listening: bool
    # The address that the server has bound.
    address: str | None
    program: str | None


class Devcontainer(Schema):
    # That of the commands for its creation, which are listed among the sandbox's commands.
    state: str
    # The ports that it asks to have forwarded.
    ports: list[int]
    # What `devcontainer.json` asks for, and does not get.
    notes: list[str]


class ImageFields(Schema):
    id: str
    name: str
    digest: str
    source: str
    # The reference that was pulled, or the repository that was built.
    origin: str | None
    # The size of its files, which is what is charged.
    used_bytes: int
    user: str
    workdir: str
    # The names of its variables.
    env: list[str]
    labels: dict[str, str]
    # How many sandboxes need it.
    sandboxes: int
    snapshots: int
    # A deleted or replaced image is listed, and charged for, while one needs it.
    deleted: bool
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    # Its storage so far. Null for a caller who may not see it.
    cost: Decimal | None


class ImageJobFields(Schema):
    id: str
    name: str
    source: str
    origin: str | None
    state: str
    # What the job is doing, or why it failed.
    reason: str
    # The error code of a job that failed.
    refusal: str | None
    image_id: str | None
    creator: str
    created_at: datetime
    ended_at: datetime | None
    seconds: float


class SandboxFields(Schema):
    id: str
    name: str
    state: str
    reason: str
    # True if the host is not reporting, so `state` may be out of date.
    unreachable: bool
    # After a change, the size of the next run.
    size: str
    vcpus: int
    memory_mib: int
    multiplier: Decimal | None
    running_size: str | None
    # True if a change of size, disk or drives waits for the next start.
    restart_needed: bool
    # In use a few seconds ago. Null unless the sandbox is running.
    cpu_cores: float | None
    # Likewise.
    memory_bytes: int | None
    isolation: str
    disk_gib: int
    region: str
    persistent: bool
    # The snapshot that the sandbox was created from.
    snapshot: str | None
    # The id of the sandbox that this one is a fork of.
    forked_from: str | None
    # Null unless the sandbox is paused.
    saved_memory_bytes: int | None
    # True while it goes on with the processes that it had before a pause.
    resumed: bool
    # True if it is paused, and its memory could not be saved, so its host holds it.
    frozen: bool
    # Why it is frozen, why it could not be paused, or why it has started without its saved memory.
    memory_note: str | None
    # The name that its image has or had. Null for the default image.
    image: str | None
    image_digest: str | None
    # Set while the sandbox waits for this job to make its image.
    image_job: str | None
    # Commands run as this user, and in `workdir`, unless they name others.
    user: str
    workdir: str
    docker: bool
    devcontainer: Devcontainer | None
    mounts: list[Mount]
    repo: str | None
    branch: str | None
    # True until the repository is in `/workspace`.
    cloning: bool
    # Set while the sandbox is `starting` and queued for a drive.
    waiting_until: datetime | None
    # The error code that ended the last start, wait or clone. `reason` is the message.
    refusal: str | None
    labels: dict[str, str]
    only: list[str] | None
    start_on_connect: bool
    start_asked_by: str | None
    network: dict[str, Any]
    idle_stop_seconds: int | None
    on_idle: str
    # The names of the sandbox's variables.
    env: list[str]
    # The names of the workspace secrets that are attached to it.
    secrets: list[str]
    # With the values of variables masked.
    on_start: str | None
    on_expiry: str
    creator: str
    created_at: datetime
    expires_at: datetime
    billed_seconds: int
    cost: Decimal | None


class CommandFields(Schema):
    id: str
    sandbox_id: str
    command: str
    creator: str
    state: str
    exit_code: int | None
    created_at: datetime
    ended_at: datetime | None
    output_bytes: int | None


class DriveFields(Schema):
    id: str
    name: str
    region: str
    used_bytes: int
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    # The total charged so far. Storage is charged each hour.
    cost: Decimal
    size_gib: int
    initialized: bool
    # The sandbox that is writing to the drive.
    holder: str | None
    # The sandboxes that are queued for the drive, next in line first.
    waiting: list[str]
    readers: list[str]
    # The sandboxes that mount the drive, running or not.
    mounted_by: list[str]


class SnapshotFields(Schema):
    id: str
    name: str
    region: str
    used_bytes: int
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    # The total charged so far. Storage is charged each hour.
    cost: Decimal
    source: str
    size: str
    disk_gib: int
    # The part of `used_bytes` that is memory. Zero if it has only the disk.
    memory_bytes: int
    # How long the source sandbox took to set up.
    setup_seconds: float
    # How long the latest start from this snapshot took.
    start_seconds: float | None


class TaskFields(Schema):
    id: str
    name: str
    title: str
    state: str
    reason: str
    repo: str
    base: str
    branch: str
    command: str
    sandbox_id: str
    # The command to attach to for the running task's output.
    command_id: str | None
    exit_code: int | None
    commit: str | None
    pushed: bool
    has_patch: bool
    pull_request_url: str | None
    time_limit_seconds: int
    spend_limit: Decimal | None
    billed_seconds: int
    cost: Decimal
    creator: str
    created_at: datetime
    ended_at: datetime | None
