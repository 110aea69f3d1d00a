"""Hosts, sizes, sandboxes, their runs and their commands."""

import math
import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from billing.models import Hold
from workspaces.models import ApiToken, User, Workspace

# The host that `up` runs on its own machine.
LOCAL_HOST = "local"
SILENT_AFTER = timedelta(seconds=30)


class Isolation(models.TextChoices):
    MICROVM = "microvm", "microVM"
    EMULATED_MICROVM = "emulated-microvm", "Emulated microVM"
    GVISOR = "gvisor", "gVisor"


class Host(models.Model):
    name = models.CharField(max_length=63, unique=True)
    address = models.CharField(max_length=255)
    # The rest is as the host last reported it.
    isolation = models.CharField(max_length=32, choices=Isolation, blank=True)
    cores = models.PositiveIntegerField(default=0)
    memory_mib = models.PositiveIntegerField(default=0)
    accepting = models.BooleanField(default=False)
    disk_is_low = models.BooleanField(default=False)
    seen_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def is_silent(self) -> bool:
        return self.seen_at is None or self.seen_at <= timezone.now() - SILENT_AFTER


class Size(models.Model):
    """Its multiplier is in the price list, under its name."""

    name = models.CharField(max_length=63, unique=True)
    vcpus = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()
    is_default = models.BooleanField(default=False)
    is_offered = models.BooleanField(default=True)

    class Meta:
        ordering = ["vcpus", "memory_mib"]

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def name_for(vcpus: int, memory_gb: int) -> str:
        return f"{vcpus}vcpu-{memory_gb}gb"

    @property
    def memory_gb(self) -> str:
        return f"{self.memory_mib / 1024:g}"


def open_network() -> dict[str, object]:
    return {"mode": "open", "allow": []}


class Rules(models.Model):
    """What holds for all of a workspace's sandboxes. A limit that is null is the installation's."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="rules")
    max_running = models.PositiveIntegerField(null=True)
    max_commands = models.PositiveIntegerField(null=True)
    network = models.JSONField(default=open_network)
    network_enforced = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Rules of {self.workspace}"

    @property
    def running_limit(self) -> int:
        return settings.MAX_RUNNING_SANDBOXES if self.max_running is None else self.max_running

    @property
    def command_limit(self) -> int:
        return settings.MAX_CONCURRENT_COMMANDS if self.max_commands is None else self.max_commands


class State(models.TextChoices):
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FAILED = "failed"
    DELETING = "deleting"
    DELETED = "deleted"
    EXPIRED = "expired"


IN_TRANSITION = (State.STARTING, State.STOPPING, State.DELETING)
GONE = (State.DELETED, State.EXPIRED)


class Sandbox(models.Model):
    """Every change to a sandbox or its run is made under a lock on this row."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="sandboxes")
    name = models.CharField(max_length=63)
    creator = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    creator_email = models.CharField(max_length=254)
    # The one that created it, if any did.
    token = models.ForeignKey(ApiToken, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # A hash of the creator and their Idempotency-Key, and one of the request that came with it.
    idempotency_digest = models.CharField(max_length=64, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    size = models.ForeignKey(Size, models.PROTECT, related_name="+")
    disk_gib = models.PositiveIntegerField()
    host = models.ForeignKey(Host, models.PROTECT, related_name="+")
    isolation = models.CharField(max_length=32, choices=Isolation)

    labels = models.JSONField(default=dict)
    # When limited, only these members can use it, besides owners and admins.
    is_limited = models.BooleanField(default=False)
    only = models.ManyToManyField(User, related_name="+")
    start_on_connect = models.BooleanField(default=False)
    start_asked_by = models.CharField(max_length=254, blank=True)
    # Null follows the workspace's default.
    network = models.JSONField(null=True)
    sealed_env = models.TextField(blank=True)
    idle_stop_seconds = models.PositiveIntegerField(null=True)

    # Running, stopped, deleted or expired: where `state` is headed.
    wanted = models.CharField(max_length=16, choices=State)
    state = models.CharField(max_length=16, choices=State)
    reason = models.CharField(max_length=1000)
    # While in transition, when the sweep may take over from the request that began it.
    retry_at = models.DateTimeField(null=True)

    ttl_seconds = models.PositiveIntegerField()
    first_started_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()

    # The latest run, and the totals of those that have ended.
    run = models.OneToOneField("Run", models.PROTECT, null=True, related_name="+")
    ended_seconds = models.PositiveBigIntegerField(default=0)
    ended_cost = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "name"], condition=~Q(state__in=GONE), name="one_sandbox_per_name"
            ),
            models.UniqueConstraint(
                fields=["workspace", "idempotency_digest"],
                condition=~Q(idempotency_digest=""),
                name="one_sandbox_per_idempotency_key",
            ),
        ]
        indexes = [
            models.Index(fields=["workspace", "-created_at"], name="sandboxes_by_time"),
            models.Index(fields=["expires_at"], condition=~Q(state__in=GONE), name="sandboxes_to_expire"),
            models.Index(
                fields=["retry_at"], condition=Q(retry_at__isnull=False), name="sandboxes_in_transition"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def live_run(self) -> "Run | None":
        return self.run if self.run and not self.run.ended_at else None

    @property
    def is_gone(self) -> bool:
        return self.state in GONE

    @property
    def expires_soon(self) -> bool:
        """In the last quarter of its lifetime, and the last half hour."""
        left = (self.expires_at - timezone.now()).total_seconds()
        return not self.is_gone and left < min(self.ttl_seconds / 4, 1800)

    @property
    def billed_seconds(self) -> int:
        return self.ended_seconds + self._live_seconds()

    @property
    def cost(self) -> int:
        run = self.live_run
        return self.ended_cost + (run.hold.tariff.cost(self._live_seconds()) if run else 0)

    def _live_seconds(self) -> int:
        run = self.live_run
        if run is None or run.started_at is None:
            return 0
        return run.billable_seconds((timezone.now() - run.started_at).total_seconds(), self.expires_at)


class Run(models.Model):
    """One start of a sandbox. It takes up its host's capacity until it has ended."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sandbox = models.ForeignKey(Sandbox, models.PROTECT, related_name="runs")
    host = models.ForeignKey(Host, models.PROTECT, related_name="runs", db_index=False)
    hold = models.OneToOneField(Hold, models.PROTECT, related_name="+")
    vcpus = models.PositiveIntegerField()
    memory_mib = models.PositiveIntegerField()

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    stop_requested_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["sandbox"], condition=Q(ended_at=None), name="one_live_run_per_sandbox"
            )
        ]
        indexes = [models.Index(fields=["host"], condition=Q(ended_at=None), name="live_runs")]

    def __str__(self) -> str:
        return str(self.id)

    def billable_seconds(self, reported_seconds: float, expires_at: datetime) -> int:
        """Whole seconds from `running` to the earliest of its end, the stop request, the lease's end and expiry."""
        assert self.started_at
        deadlines = filter(None, (self.stop_requested_at, expires_at))
        seconds = min(
            reported_seconds,
            self.hold.covered_seconds,
            *((deadline - self.started_at).total_seconds() for deadline in deadlines),
        )
        # A host's figure is a difference of floats, which can fall a hair short of a whole lease.
        return max(math.floor(seconds + 1e-6), 0)


UNFINISHED = ("queued", "running")


class Command(models.Model):
    """Its output stays on the host. Its environment is kept, sealed, only while it is queued."""

    class Kind(models.TextChoices):
        """Only plain commands are listed, queued and kept. The others are their creator's alone."""

        COMMAND = "command"
        TERMINAL = "terminal"
        PRIVATE = "private"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        EXITED = "exited"
        TIMED_OUT = "timed_out", "Timed out"
        KILLED = "killed"
        INTERRUPTED = "interrupted"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="commands", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="commands", db_index=False)
    creator = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    creator_email = models.CharField(max_length=254)
    created_at = models.DateTimeField(default=timezone.now)

    line = models.TextField(help_text="The command as one would type it.")
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.COMMAND)
    sealed_spec = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING)
    exit_code = models.SmallIntegerField(null=True)
    ended_at = models.DateTimeField(null=True)
    output_bytes = models.PositiveBigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["sandbox", "-created_at"], name="commands_by_time"),
            models.Index(fields=["workspace"], condition=Q(state__in=UNFINISHED), name="unfinished_commands"),
            models.Index(fields=["ended_at"], condition=~Q(kind="command"), name="commands_to_forget"),
        ]

    def __str__(self) -> str:
        return self.line[:200]

    @property
    def seconds(self) -> float:
        end = self.ended_at or timezone.now()
        return (end - (self.started_at or end)).total_seconds()

    @property
    def is_finished(self) -> bool:
        return self.state not in UNFINISHED
