"""What an admin should look at: failed starts, coming expiries, and what is paid for in vain."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.db.models import BooleanField, Exists, ExpressionWrapper, Max, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from billing.metering import meters
from common.timelines import Timeline
from sandboxes.access import visible_sandboxes
from sandboxes.drives.models import Attachment
from sandboxes.hosts.placement import SizeAvailability, list_size_availability
from sandboxes.lifecycle.models import FailedStart
from sandboxes.models import GONE_OR_GOING, Sandbox, Size, State, Stored
from sandboxes.overview.history import running_over
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

SHOWN = 8
DEFAULT_IDLE = "10m"
EXPIRING_WITHIN = timedelta(hours=24)
UNUSED_FOR = timedelta(days=14)
# A smaller size is suggested if it costs at most half as much, and the run's peaks would fill at most this much of it.
FULLEST = 0.7


class Failure(NamedTuple):
    latest: FailedStart
    attempts: int


class Oversized(NamedTuple):
    sandbox: Sandbox
    suggested: SizeAvailability
    # An hour, in nanos.
    saving: int


class Unused(NamedTuple):
    item: Stored
    monthly_cost: int


class _Running(NamedTuple):
    id: UUID
    name: str
    nanos_per_hour: int
    peak_cores: float
    peak_bytes: int
    is_idle: bool
    # It has run long enough to be judged, is not idle, and has no change waiting for its next start.
    is_active: bool

    def fits(self, size: Size) -> bool:
        return (
            self.peak_cores <= size.vcpus * FULLEST and self.peak_bytes <= size.memory_mib * 2**20 * FULLEST
        )


@dataclass(frozen=True)
class Overview:
    """Each list has the first few, and its count has them all."""

    timeline: Timeline
    running_over_time: dict[datetime, int]
    running: int
    failures: list[Failure]
    failure_count: int
    expiring: list[Sandbox]
    expiring_count: int
    idle: list[Sandbox]
    idle_count: int
    idle_nanos_per_hour: int
    oversized: list[Oversized]
    unused: list[Unused]


def overview_of(actor: Actor, timeline: Timeline, idle_seconds: float) -> Overview:
    """A run is judged once it has lasted, or been quiet for, `idle_seconds`."""
    actor.require(Ability.SEE_WORKSPACE)
    now, sandboxes = timezone.now(), visible_sandboxes(actor)
    since = now - timedelta(seconds=idle_seconds)
    expiring = sandboxes.filter(expires_at__lte=now + EXPIRING_WITHIN).exclude(state__in=GONE_OR_GOING)
    running = _running(actor.workspace.id, sandboxes, since)
    idle, oversized = [each for each in running if each.is_idle], _with_smaller_sizes(running)
    shown = [*(each.id for each in idle[:SHOWN]), *oversized]
    boxes = Sandbox.objects.select_related("size", "run__hold", "run__use").in_bulk(shown)
    failures = FailedStart.objects.filter(
        workspace=actor.workspace,
        hour__gt=timeline.starts[0] - timedelta(hours=1),
        latest_at__gte=timeline.starts[0],
    )
    return Overview(
        timeline,
        running_over(actor.workspace, timeline),
        failures=_latest_of_each(failures),
        failure_count=failures.aggregate(total=Sum("count", default=0))["total"],
        expiring=list(expiring.select_related("workspace__policy").order_by("expires_at")[:SHOWN]),
        expiring_count=expiring.count(),
        running=len(running),
        idle=[boxes[each.id] for each in idle[:SHOWN] if boxes[each.id].live_use],
        idle_count=len(idle),
        idle_nanos_per_hour=sum(each.nanos_per_hour for each in idle),
        oversized=[Oversized(boxes[pk], *smaller) for pk, smaller in oversized.items() if boxes[pk].live_use],
        unused=_unused(actor, now - UNUSED_FOR),
    )


def _running(workspace_id: UUID, sandboxes: QuerySet[Sandbox], since: datetime) -> list[_Running]:
    """The dearest come first. PostgreSQL plans these joins badly if it is also to filter and sort by their columns."""
    is_settled = Q(run__started_at__lte=since, run__use__quiet_since__gt=since, needs_restart=False)
    # The conditions on the run and the hold let PostgreSQL use its indexes of those that are live.
    live = sandboxes.filter(
        state=State.RUNNING, run__ended_at=None, run__hold__closed_at=None, run__hold__wallet=workspace_id
    )
    rows = live.values_list(
        *(
            "id",
            "name",
            "run__hold__nanos_per_hour",
            "run__use__peak_cpu_cores",
            "run__use__peak_memory_bytes",
        ),
        ExpressionWrapper(Q(run__use__quiet_since__lte=since), BooleanField()),
        ExpressionWrapper(is_settled, BooleanField()),
    )
    return sorted(map(_Running._make, rows), key=lambda each: (-each.nanos_per_hour, each.name))


def _latest_of_each(failures: QuerySet[FailedStart]) -> list[Failure]:
    kinds = (
        failures.values_list("code", "person").annotate(Sum("count"), last=Max("latest_at")).order_by("-last")
    )
    counts = {(code, person, last): count for code, person, count, last in kinds[:SHOWN]}
    latest = failures.filter(latest_at__in=[last for *_, last in counts]).select_related("sandbox")
    keyed = {(each.code, each.person, each.latest_at): each for each in latest}
    return [Failure(keyed[key], count) for key, count in counts.items() if key in keyed]


def _with_smaller_sizes(running: list[_Running]) -> dict[UUID, tuple[SizeAvailability, int]]:
    """Returns the cheapest size that would do for each of the first few, and what it would save."""
    sizes = sorted(list_size_availability([]), key=lambda each: each.price.tariff.nanos_per_hour)
    found: dict[UUID, tuple[SizeAvailability, int]] = {}
    for run in (each for each in running if each.is_active):
        smaller = next((each for each in sizes if run.fits(each.size)), None)
        if smaller and max(2 * (price := smaller.price.tariff.nanos_per_hour), 1) <= run.nanos_per_hour:
            found[run.id] = (smaller, run.nanos_per_hour - price)
        if len(found) == SHOWN:
            break
    return found


def _unused(actor: Actor, since: datetime) -> list[Unused]:
    is_unused = Q(deleted_at=None, used_bytes__gt=0, created_at__lte=since) & ~Q(last_used_at__gt=since)
    drives = actor.workspace.drives.filter(
        is_unused, ~Exists(Attachment.objects.filter(drive=OuterRef("pk"), ended_at=None))
    )
    snapshots = actor.workspace.snapshots.filter(is_unused, is_ready=True)
    items: list[Stored] = [
        *drives.order_by("-used_bytes")[:SHOWN],
        *snapshots.order_by("-used_bytes")[:SHOWN],
    ]
    largest = sorted(items, key=lambda item: -item.used_bytes)[:SHOWN]
    per_terabyte = meters.monthly_cost(10**12) if largest else 0
    return [Unused(item, item.used_bytes * per_terabyte // 10**12) for item in largest]
