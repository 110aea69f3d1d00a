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
    abilities: list[str]


class Workspace(Schema):
    id: str
    name: str
    role: str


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
    link: str | None


class InvitationsMade(Schema):
    invitations: list[Invitation]
    already_members: list[str]
    passed_over: list[str]


class Token(Schema):
    id: str
    name: str
    hint: str
    scope: str
    workspace: str | None
    spend_cap: Decimal | None
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    is_login: bool
    dependents: dict[str, Any]
    token: str


class SshKey(Schema):
    id: str
    name: str
    fingerprint: str
    expires_at: datetime | None


class AuditEvent(Schema):
    id: int
    created_at: datetime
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
    origin: str
    events: list[str]
    created_at: datetime
    disabled_at: datetime | None
    disabled_reason: str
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
    name: str
    kind: str
    size: int
    mode: int
    modified: int
    target: str | None
    path: str
    entries: list[dict[str, Any]]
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


class SandboxFields(Schema):
    id: str
    name: str
    state: str
    reason: str
    unreachable: bool
    size: str
    vcpus: int
    memory_mib: int
    multiplier: Decimal | None
    isolation: str
    disk_gib: int
    region: str
    persistent: bool
    snapshot: str | None
    mounts: list[Mount]
    repo: str | None
    branch: str | None
    cloning: bool
    waiting_until: datetime | None
    refusal: str | None
    labels: dict[str, str]
    only: list[str] | None
    start_on_connect: bool
    start_asked_by: str | None
    network: dict[str, Any]
    idle_stop_seconds: int | None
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
    cost: Decimal
    size_gib: int
    initialized: bool
    holder: str | None
    waiting: list[str]
    readers: list[str]
    mounted_by: list[str]


class SnapshotFields(Schema):
    id: str
    name: str
    region: str
    used_bytes: int
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    cost: Decimal
    source: str
    size: str
    disk_gib: int
    setup_seconds: float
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
