"""Sandboxes and sizes as the API shows them. Amounts of money are null for a caller who may not see them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

from billing.money import to_text
from common.amounts import DecimalText
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import may_see_cost
from sandboxes.hosts.placement import SizeAvailability
from sandboxes.models import Isolation, OnExpiry, OnIdle, Sandbox, State
from sandboxes.network_policy import policy_of
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability


class MountSchema(BaseModel):
    path: str
    drive: str
    read_only: bool


class DevcontainerSchema(BaseModel):
    state: Literal["setting_up", "ready", "failed"] = Field(
        description="That of the commands for its creation, which are listed among the sandbox's commands."
    )
    ports: list[int] = Field(description="The ports that it asks to have forwarded.")
    notes: list[str] = Field(description="What `devcontainer.json` asks for, and does not get.")

    @classmethod
    def of(cls, sandbox: Sandbox) -> "DevcontainerSchema | None":
        if not (settings := sandbox.disk.image and sandbox.disk.image.devcontainer):
            return None
        return cls(state=sandbox.devcontainer_state, ports=settings["ports"], notes=settings["notes"])


class SandboxSchema(BaseModel):
    id: UUID
    name: str
    state: State
    reason: str
    unreachable: bool = Field(description="True if the host is not reporting, so `state` may be out of date.")
    size: str = Field(description="After a change, the size of the next run.")
    vcpus: int
    memory_mib: int
    multiplier: DecimalText | None
    running_size: str | None
    restart_needed: bool = Field(
        description="True if a change of size, disk or drives waits for the next start."
    )
    cpu_cores: float | None = Field(
        description="In use a few seconds ago. Null unless the sandbox is running."
    )
    memory_bytes: int | None = Field(description="Likewise.")
    isolation: Isolation
    disk_gib: int
    region: str
    persistent: bool
    snapshot: str | None = Field(description="The snapshot that the sandbox was created from.")
    forked_from: UUID | None = Field(description="The id of the sandbox that this one is a fork of.")
    saved_memory_bytes: int | None = Field(description="Null unless the sandbox is paused.")
    resumed: bool = Field(description="True while it goes on with the processes that it had before a pause.")
    frozen: bool = Field(
        description="True if it is paused, and its memory could not be saved, so its host holds it."
    )
    memory_note: str | None = Field(
        description="Why it is frozen, why it could not be paused, or why it has started without its saved memory."
    )
    image: str | None = Field(description="The name that its image has or had. Null for the default image.")
    image_digest: str | None
    image_job: UUID | None = Field(description="Set while the sandbox waits for this job to make its image.")
    user: str = Field(description="Commands run as this user, and in `workdir`, unless they name others.")
    workdir: str
    docker: bool
    devcontainer: DevcontainerSchema | None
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
    on_idle: OnIdle
    env: list[str] = Field(description="The names of the sandbox's variables.")
    secrets: list[str] = Field(description="The names of the workspace secrets that are attached to it.")
    on_start: str | None = Field(description="With the values of variables masked.")
    on_expiry: OnExpiry
    creator: str
    created_at: datetime
    expires_at: datetime
    billed_seconds: int
    cost: DecimalText | None

    @classmethod
    def of(cls, sandbox: Sandbox, actor: Actor) -> "SandboxSchema":
        disk, sharing, run, use = sandbox.disk, sandbox.sharing, sandbox.live_run, sandbox.live_use
        checkout = sandbox.checkout if sandbox.has_checkout else None
        pause = sandbox.pause if sandbox.state == State.PAUSED and sandbox.has_pause else None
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
            multiplier=None if sandbox.multiplier is None else f"{sandbox.multiplier.normalize():f}",
            running_size=run.hold.size if run else None,
            restart_needed=sandbox.needs_restart,
            cpu_cores=round(use.cpu_cores, 3) if use else None,
            memory_bytes=use.memory_bytes if use else None,
            isolation=Isolation(sandbox.isolation),
            disk_gib=disk.size_gib,
            region=sandbox.host.region,
            persistent=sandbox.is_persistent,
            snapshot=disk.snapshot.name if disk.snapshot else None,
            forked_from=sandbox.forked_from_id,
            saved_memory_bytes=pause.memory_bytes if pause else None,
            resumed=bool(run and run.booted_in),
            frozen=bool(pause and pause.frozen_because),
            memory_note=sandbox.memory_note or None,
            image=disk.image.name if disk.image else None,
            image_digest=disk.image.digest if disk.image else None,
            image_job=disk.image_job_id if disk.awaits_image and sandbox.is_waiting else None,
            user=disk.image.user if disk.image else "root",
            workdir=disk.workdir,
            docker=sandbox.has_docker,
            devcontainer=DevcontainerSchema.of(sandbox),
            mounts=[MountSchema(path=m.path, drive=m.drive.name, read_only=m.read_only) for m in mounts],
            repo=checkout.repo_url if checkout else None,
            branch=checkout.branch if checkout else None,
            cloning=sandbox.is_cloning,
            waiting_until=sandbox.drive_wait.until if sandbox.is_waiting and not disk.awaits_image else None,
            refusal=sandbox.error_code or None,
            labels=sandbox.labels,
            only=sorted(user.email for user in sharing.members.all()) if sharing.is_restricted else None,
            start_on_connect=sharing.start_on_connect,
            start_asked_by=sharing.start_asked_by or None,
            network=policy_of(sandbox),
            idle_stop_seconds=sandbox.idle_stop_seconds,
            on_idle=OnIdle(sandbox.on_idle),
            env=sandbox.variable_names,
            secrets=sandbox.secret_names,
            on_start=(sandbox.has_setup and sandbox.setup.on_start_line) or None,
            on_expiry=OnExpiry(sandbox.on_expiry),
            creator=sandbox.creator_email,
            created_at=sandbox.created_at,
            expires_at=sandbox.expires_at,
            billed_seconds=sandbox.billed_seconds,
            cost=to_text(sandbox.cost) if may_see_cost(actor, sandbox) else None,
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
            price_per_hour=to_text(availability.price.tariff.nanos_per_hour)
            if actor.can(Ability.SEE_PRICES)
            else None,
            available=availability.blocking_reason is None,
            reason=availability.blocking_reason,
        )
