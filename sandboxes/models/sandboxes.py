"""Sandboxes, their runs, and the workspace policy that applies to them."""

import math
import uuid
from datetime import datetime
from decimal import Decimal
from typing import Literal

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from billing.models import Hold
from billing.subjects import Subject
from common.encryption import decrypt, decrypt_unless_lost
from sandboxes.models.hosts import Host, Isolation, Size
from workspaces.models import ApiToken, Workspace

DEFAULT_TTL_SECONDS, MAX_TTL_SECONDS = 8 * 3600, 30 * 86400
MAX_WARNING_SECONDS = 2 * 86400


def warning_seconds(ttl_seconds: int, is_persistent: bool) -> float:
    """How long before its expiry a sandbox is warned about. That is half an hour for one of eight hours."""
    return min(ttl_seconds / 4, MAX_WARNING_SECONDS if is_persistent else max(1800, ttl_seconds / 16))


def open_network() -> dict[str, object]:
    return {"mode": "open", "allow": []}


class WorkspacePolicy(models.Model):
    """The limits and network policy for all of a workspace's sandboxes.

    A null limit means the installation's default.
    """

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="policy")
    max_running = models.PositiveIntegerField(null=True)
    max_commands = models.PositiveIntegerField(null=True)
    max_frozen_gib = models.PositiveIntegerField(null=True)
    storage_quota_gib = models.PositiveIntegerField(null=True, help_text="Null for none.")
    network = models.JSONField(default=open_network)
    network_enforced = models.BooleanField(default=False)
    # The longest lifetime of a sandbox that is not persistent.
    max_ttl_seconds = models.PositiveIntegerField(default=DEFAULT_TTL_SECONDS)
    # Whether developers can create sandboxes only from presets.
    presets_only = models.BooleanField(default=False)
    agents_share_previews = models.BooleanField(db_default=False, default=False)
    # It grows with each change that a running sandbox's egress proxy has to learn of.
    secrets_version = models.PositiveBigIntegerField(db_default=0, default=0)

    def __str__(self) -> str:
        return f"Policy of {self.workspace}"

    @property
    def running_limit(self) -> int:
        return settings.MAX_RUNNING_SANDBOXES if self.max_running is None else self.max_running

    @property
    def command_limit(self) -> int:
        return settings.MAX_CONCURRENT_COMMANDS if self.max_commands is None else self.max_commands

    @property
    def frozen_limit_gib(self) -> int:
        """How much of their hosts' memory the sandboxes that are frozen in place may hold together."""
        return settings.MAX_FROZEN_GIB if self.max_frozen_gib is None else self.max_frozen_gib


class State(models.TextChoices):
    STARTING = "starting"
    RUNNING = "running"
    PAUSING = "pausing"
    PAUSED = "paused"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FAILED = "failed"
    DELETING = "deleting"
    DELETED = "deleted"
    EXPIRED = "expired"


class OnExpiry(models.TextChoices):
    DELETE = "delete", "Delete its files"
    SNAPSHOT = "snapshot", "Save a snapshot"


class OnIdle(models.TextChoices):
    STOP = "stop", "Stop it"
    PAUSE = "pause", "Pause it"


class MemoryFrom(models.TextChoices):
    PAUSE = "pause"
    SNAPSHOT = "snapshot"
    FORK = "fork"


IN_TRANSITION = (State.STARTING, State.PAUSING, State.STOPPING, State.DELETING)
# A sandbox that wants one of these states keeps its files.
KEPT = (State.RUNNING, State.PAUSED, State.STOPPED)
GONE = (State.DELETED, State.EXPIRED)
# In these states a sandbox no longer holds its name.
GONE_OR_GOING = (State.DELETING, *GONE)


class Sandbox(models.Model):
    """Every change to a sandbox or its run is made under a lock on this row.

    The same lock covers its parts: `disk` and `sharing`, which it always has, and the others in `parts`.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="sandboxes")
    name = models.CharField(max_length=63)
    creator_email = models.CharField(max_length=254)
    # The token that created the sandbox, if any.
    token = models.ForeignKey(ApiToken, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    # A hash of the creator and their Idempotency-Key, and a hash of the request that came with the key.
    idempotency_digest = models.CharField(max_length=64, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)

    forked_from = models.ForeignKey("self", models.PROTECT, null=True, related_name="forks", db_index=False)

    # The size of the next run.
    size = models.ForeignKey(Size, models.PROTECT, related_name="+")
    # True if the size, the disk or the drives have been changed since the live run began.
    needs_restart = models.BooleanField(db_default=False, default=False)
    isolation = models.CharField(max_length=32, choices=Isolation)

    is_persistent = models.BooleanField(default=False)
    has_docker = models.BooleanField(db_default=False, default=False)

    labels = models.JSONField(default=dict)
    # Null means the workspace's default policy.
    network = models.JSONField(null=True)
    encrypted_env = models.TextField(blank=True, db_column="sealed_env")
    # True once any secret has been attached, so that most sandboxes need no query for them.
    has_had_secrets = models.BooleanField(db_default=False, default=False)
    idle_stop_seconds = models.PositiveIntegerField(null=True)
    on_idle = models.CharField(max_length=16, choices=OnIdle, db_default=OnIdle.STOP, default=OnIdle.STOP)
    # The total time for which a task's sandbox may run. Null for other sandboxes.
    run_limit_seconds = models.PositiveIntegerField(null=True)

    # The state that the sandbox should reach: running, paused, stopped, deleted or expired.
    wanted = models.CharField(max_length=16, choices=State)
    state = models.CharField(max_length=16, choices=State)
    reason = models.CharField(max_length=1000)
    # During a transition, the time at which the sweep may take over from the request that began it.
    retry_at = models.DateTimeField(null=True)
    # The code of the error that ended the last start, wait or clone, if there was one.
    error_code = models.CharField(max_length=32, blank=True)

    ttl_seconds = models.PositiveIntegerField()
    first_started_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()
    # True if the expiry was given as a time, in which case a late first start does not move it.
    has_fixed_expiry = models.BooleanField(db_default=False, default=False)
    on_expiry = models.CharField(
        max_length=16, choices=OnExpiry, db_default=OnExpiry.DELETE, default=OnExpiry.DELETE
    )
    # How many warnings of the present expiry have been given.
    expiry_warnings = models.PositiveSmallIntegerField(db_default=0, default=0)

    # The latest run, and the totals of the runs that have ended.
    run = models.OneToOneField("Run", models.PROTECT, null=True, related_name="+")
    ended_seconds = models.PositiveBigIntegerField(default=0)
    ended_cost = models.PositiveBigIntegerField(default=0)

    # Not a column. The request that creates a sandbox without mounts need not look for them.
    may_have_mounts = True

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "name"],
                condition=~Q(state__in=GONE_OR_GOING),
                name="one_sandbox_per_name",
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
            models.Index(fields=["forked_from"], condition=Q(forked_from__isnull=False), name="forks"),
        ]

    def __str__(self) -> str:
        return self.name

    def mark_absent(self, *parts: str) -> None:
        """Tells Django that the sandbox has no row for these parts, which it would otherwise look for."""
        for part in parts:
            getattr(Sandbox, part).related.set_cached_value(self, None)

    @property
    def host(self) -> Host:
        """A sandbox runs where its disk is."""
        return self.disk.host

    @property
    def variables(self) -> dict[str, str]:
        return dict(decrypt(self.encrypted_env)) if self.encrypted_env else {}

    @property
    def variable_names(self) -> list[str]:
        return sorted(decrypt_unless_lost(self.encrypted_env))

    @property
    def secret_names(self) -> list[str]:
        return sorted(secret.name for secret in self.secrets.all()) if self.has_had_secrets else []

    @property
    def has_checkout(self) -> bool:
        return hasattr(self, "checkout")

    @property
    def has_setup(self) -> bool:
        return hasattr(self, "setup")

    @property
    def has_pause(self) -> bool:
        """Whether it is pausing, or has a pause's memory. It still has that while it resumes, or is stopping."""
        return self.state not in (State.RUNNING, State.STOPPED, State.FAILED, *GONE) and hasattr(
            self, "pause"
        )

    @property
    def memory_note(self) -> str:
        """What its users should know about its memory, if something did not go as they asked."""
        if self.state == State.PAUSED and self.has_pause and self.pause.frozen_because:
            return f"It is frozen in place, and holds its memory on its host. {self.pause.frozen_because}"
        return self.run.memory_note if self.state == State.RUNNING and self.run else ""

    @property
    def is_cloning(self) -> bool:
        return self.has_checkout and self.checkout.needs_clone

    @property
    def devcontainer_state(self) -> Literal["setting_up", "ready", "failed"]:
        if not (self.disk.image_id and self.has_setup and self.setup.needs_create):
            return "ready"
        return "failed" if self.run_id and self.setup.done_in_run == self.run_id else "setting_up"

    @property
    def is_waiting(self) -> bool:
        """Whether the sandbox is in the queue for a drive, or waits for its image."""
        return self.state == State.STARTING and hasattr(self, "drive_wait")

    @property
    def live_run(self) -> "Run | None":
        return self.run if self.run and not self.run.ended_at else None

    @property
    def live_use(self) -> "RunUse | None":
        """None until the host's first report of the live run."""
        return getattr(self.live_run, "use", None)

    @property
    def multiplier(self) -> Decimal | None:
        """The latest run's, unless the sandbox has been given another size since."""
        return self.run.hold.multiplier if self.run and self.run.hold.size == self.size.name else None

    @property
    def awaited_run(self) -> "Run | None":
        """The run that is starting, if a request is waiting for it. Only that request may complete the start."""
        run = self.live_run
        return run if run and run.undo_to and self.state == State.STARTING else None

    @property
    def is_withdrawn(self) -> bool:
        """Whether the latest start was undone because its request failed."""
        run = self.run
        return bool(self.error_code and run and not run.started_at and run.undo_to == self.wanted)

    @property
    def subject(self) -> Subject:
        return Subject(self.id, self.name, self.creator_email, self.labels)

    @property
    def is_gone(self) -> bool:
        return self.state in GONE

    @property
    def is_unreachable(self) -> bool:
        """Whether the host has stopped reporting, in which case `state` is only the last known state."""
        return not self.is_gone and self.host.is_silent

    @property
    def is_expiry_settled(self) -> bool:
        return self.has_fixed_expiry or self.first_started_at is not None

    @property
    def expires_soon(self) -> bool:
        left = (self.expires_at - timezone.now()).total_seconds()
        return self.state not in GONE_OR_GOING and left < warning_seconds(
            self.ttl_seconds, self.is_persistent
        )

    @property
    def longest_ttl_seconds(self) -> int:
        return MAX_TTL_SECONDS if self.is_persistent else self.workspace.policy.max_ttl_seconds

    @property
    def has_longest_possible_ttl(self) -> bool:
        """Whether no admin could allow more."""
        return self.longest_ttl_seconds == MAX_TTL_SECONDS

    @property
    def extendable_seconds(self) -> int:
        return max(self.longest_ttl_seconds - self.ttl_seconds, 0)

    @property
    def usual_extension(self) -> int:
        """The seconds that an Extend button adds, which is enough to end the warning."""
        hours = math.ceil(2 * warning_seconds(self.ttl_seconds, self.is_persistent) / 3600)
        return min((hours if hours < 24 else math.ceil(hours / 24) * 24) * 3600, self.extendable_seconds)

    @property
    def keeps_snapshot(self) -> bool:
        """Whether the sandbox has expired, and its disk must be saved before it is deleted."""
        is_expiring = self.wanted == State.EXPIRED and self.state == State.DELETING
        return is_expiring and self.on_expiry == OnExpiry.SNAPSHOT and self.first_started_at is not None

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
        return run.hold.tariff.billable(
            run.billable_seconds((timezone.now() - run.started_at).total_seconds(), self.expires_at)
        )


class Run(models.Model):
    """One start or resume of a sandbox. It takes up its host's capacity until it has ended."""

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

    # Set if a request waits for this start. `undo_to` is the sandbox's state if the request fails, and `abandon_at`
    # is the deadline that the request keeps extending while it is alive.
    undo_to = models.CharField(max_length=16, choices=State, blank=True, db_default="")
    abandon_at = models.DateTimeField(null=True)
    # Null until the run has started.
    from_warm_pool = models.BooleanField(null=True)

    # Where the run's memory is to come from. Empty for a run that boots.
    memory_from = models.CharField(max_length=16, choices=MemoryFrom, blank=True, db_default="")
    # For a run that carries on after a pause, the run in which its machine booted.
    booted_in = models.UUIDField(null=True)
    # Set if the run had to boot after all, or could not be paused.
    memory_note = models.CharField(max_length=1000, blank=True, db_default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["sandbox"], condition=Q(ended_at=None), name="one_live_run_per_sandbox"
            )
        ]
        indexes = [
            models.Index(fields=["host"], condition=Q(ended_at=None), name="live_runs"),
            models.Index(fields=["host", "created_at"], name="runs_by_time"),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def boot_id(self) -> uuid.UUID:
        """The run that booted the machine, which pauses and resumes do not change."""
        return self.booted_in or self.id

    def billable_seconds(self, reported_seconds: float, expires_at: datetime) -> int:
        """Whole seconds from `running` to the earliest of its end, the stop request, the lease's end and expiry."""
        began_at = self.started_at or self.hold.started_at
        assert began_at
        given_up_at = None if self.started_at else self.abandon_at
        deadlines = filter(None, (self.stop_requested_at, given_up_at, expires_at))
        seconds = min(
            reported_seconds,
            self.hold.covered_seconds,
            *((deadline - began_at).total_seconds() for deadline in deadlines),
        )
        # A host's figure is a difference of floats, which can fall just short of a whole lease.
        return max(math.floor(seconds + 1e-6), 0)


class RunUse(models.Model):
    """What a live run takes of its host. It is rewritten every few seconds, and deleted when the run ends."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="use")
    cpu_cores = models.FloatField()
    memory_bytes = models.PositiveBigIntegerField()
    peak_cpu_cores = models.FloatField()
    peak_memory_bytes = models.PositiveBigIntegerField()
    # When it was last busy, began a command, or passed a byte on a stream.
    quiet_since = models.DateTimeField()

    def __str__(self) -> str:
        return f"Use of {self.run_id}"
