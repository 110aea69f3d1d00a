"""Sandboxes and sizes as the API shows them. Amounts of money are null for a caller who may not see them."""

from datetime import datetime
from uuid import UUID

from pydantic import BaseModel, Field

from billing.money import to_text
from common.amounts import DecimalText
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.hosts.placement import SizeAvailability
from sandboxes.models import Isolation, Sandbox, State
from sandboxes.network_policy import policy_of
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


class MountSchema(BaseModel):
    path: str
    drive: str
    read_only: bool


class SandboxSchema(BaseModel):
    id: UUID
    name: str
    state: State
    reason: str
    unreachable: bool = Field(description="True if the host is not reporting, so `state` may be out of date.")
    size: str
    vcpus: int
    memory_mib: int
    multiplier: DecimalText | None
    isolation: Isolation
    disk_gib: int
    region: str
    persistent: bool
    snapshot: str | None = Field(description="The snapshot that the sandbox was created from.")
    mounts: list[MountSchema]
    repo: str | None
    branch: str | None
    cloning: bool = Field(description="True until the repository is in `/workspace`.")
    waiting_until: datetime | None = Field(
        description="Set while the sandbox is `starting` and queued for a drive."
    )
    refusal: str | None = Field(
        description="The error code that ended the last start, wait or clone. `reason` is the message."
    )
    labels: dict[str, str]
    # Null if the sandbox is open to all members.
    only: list[str] | None
    start_on_connect: bool
    start_asked_by: str | None
    network: NetworkPolicy
    idle_stop_seconds: int | None
    creator: str
    created_at: datetime
    expires_at: datetime
    billed_seconds: int
    cost: DecimalText | None

    @classmethod
    def of(cls, sandbox: Sandbox, actor: Actor) -> "SandboxSchema":
        disk, sharing = sandbox.disk, sandbox.sharing
        checkout = sandbox.checkout if sandbox.has_checkout else None
        mounts = list(sandbox.mounts.all()) if sandbox.may_have_mounts else []
        return cls(
            id=sandbox.id,
            name=sandbox.name,
            state=State(sandbox.state),
            reason=sandbox.reason,
            unreachable=sandbox.is_unreachable,
            size=sandbox.size.name,
            vcpus=sandbox.size.vcpus,
            memory_mib=sandbox.size.memory_mib,
            multiplier=f"{sandbox.run.hold.multiplier.normalize():f}" if sandbox.run else None,
            isolation=Isolation(sandbox.isolation),
            disk_gib=disk.size_gib,
            region=sandbox.host.region,
            persistent=sandbox.is_persistent,
            snapshot=disk.snapshot.name if disk.snapshot else None,
            mounts=[MountSchema(path=m.path, drive=m.drive.name, read_only=m.read_only) for m in mounts],
            repo=checkout.repo_url if checkout else None,
            branch=checkout.branch if checkout else None,
            cloning=sandbox.is_cloning,
            waiting_until=sandbox.drive_wait.until if sandbox.is_waiting else None,
            refusal=sandbox.error_code or None,
            labels=sandbox.labels,
            only=sorted(user.email for user in sharing.members.all()) if sharing.is_restricted else None,
            start_on_connect=sharing.start_on_connect,
            start_asked_by=sharing.start_asked_by or None,
            network=policy_of(sandbox),
            idle_stop_seconds=sandbox.idle_stop_seconds,
            creator=sandbox.creator_email,
            created_at=sandbox.created_at,
            expires_at=sandbox.expires_at,
            billed_seconds=sandbox.billed_seconds,
            cost=_money(sandbox.cost, actor),
        )


class SizeSchema(BaseModel):
    name: str
    vcpus: int
    memory_mib: int
    multiplier: DecimalText
    price_per_hour: DecimalText | None
    available: bool
    reason: str | None

    @classmethod
    def of(cls, availability: SizeAvailability, actor: Actor) -> "SizeSchema":
        return cls(
            name=availability.size.name,
            vcpus=availability.size.vcpus,
            memory_mib=availability.size.memory_mib,
            multiplier=f"{availability.price.multiplier.normalize():f}",
            price_per_hour=_money(availability.price.tariff.nanos_per_hour, actor),
            available=availability.blocking_reason is None,
            reason=availability.blocking_reason,
        )


def _money(nanos: int, actor: Actor) -> str | None:
    return to_text(nanos) if actor.can(Ability.SEE_MONEY) else None
