"""What an admin should look at: failed starts, coming expiries, and what is paid for in vain."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from billing.metering import meters
from common.timelines import Timeline
from sandboxes.access import visible_sandboxes
from sandboxes.drives.models import Attachment
from sandboxes.hosts.placement import SizeAvailability, list_size_availability
from sandboxes.lifecycle.models import FailedStart
from sandboxes.models import GONE_OR_GOING, RunUse, Sandbox, State, Stored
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
    running = sandboxes.filter(state=State.RUNNING)
    is_idle = Q(run__use__quiet_since__lte=since)
    totals = running.aggregate(
        running=Count("pk"),
        idle_count=Count("pk", filter=is_idle),
        idle_nanos_per_hour=Sum("run__hold__nanos_per_hour", filter=is_idle, default=0),
    )
    dearest = running.select_related("size", "run__hold", "run__use").order_by(
        "-run__hold__nanos_per_hour", "name"
    )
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
        idle=list(dearest.filter(is_idle)[:SHOWN]),
        oversized=_oversized(dearest.filter(run__started_at__lte=since, run__use__quiet_since__gt=since)),
        unused=_unused(actor, now - UNUSED_FOR),
        **{name: int(value) for name, value in totals.items()},
    )


def _latest_of_each(failures: QuerySet[FailedStart]) -> list[Failure]:
    kinds = (
        failures.values_list("code", "person").annotate(Sum("count"), last=Max("latest_at")).order_by("-last")
    )
    counts = {(code, person, last): count for code, person, count, last in kinds[:SHOWN]}
    latest = failures.filter(latest_at__in=[last for *_, last in counts]).select_related("sandbox")
    keyed = {(each.code, each.person, each.latest_at): each for each in latest}
    return [Failure(keyed[key], count) for key, count in counts.items() if key in keyed]


def _oversized(running: QuerySet[Sandbox]) -> list[Oversized]:
    sizes = sorted(list_size_availability([]), key=lambda each: each.price.tariff.nanos_per_hour)
    would_fit = Q(
        *(
            Q(
                run__hold__nanos_per_hour__gte=max(2 * each.price.tariff.nanos_per_hour, 1),
                run__use__peak_cpu_cores__lte=each.size.vcpus * FULLEST,
                run__use__peak_memory_bytes__lte=each.size.memory_mib * 2**20 * FULLEST,
            )
            for each in sizes
        ),
        _connector=Q.OR,
    )
    found = []
    for sandbox in running.filter(would_fit, size__name=F("run__hold__size"))[:SHOWN] if sizes else ():
        assert sandbox.run
        suggested = next(each for each in sizes if _fits(sandbox.run.use, each))
        saving = sandbox.run.hold.nanos_per_hour - suggested.price.tariff.nanos_per_hour
        found.append(Oversized(sandbox, suggested, saving))
    return found


def _fits(use: RunUse, smaller: SizeAvailability) -> bool:
    size = smaller.size
    return (
        use.peak_cpu_cores <= size.vcpus * FULLEST
        and use.peak_memory_bytes <= size.memory_mib * 2**20 * FULLEST
    )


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
