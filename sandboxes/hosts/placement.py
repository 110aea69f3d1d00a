"""Finds which sizes are available, and claims a host's capacity for a run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from billing.prices.lists import Price, current_prices
from common.errors import ApiError, quoted
from sandboxes.models import DEFAULT_REGION, SILENT_AFTER, Host, Isolation, Size

# The runs, the vCPUs and the MiB of memory that are in use on the outer query's host. Every start reads this twice,
# and Django takes several times as long to build such an aggregate as PostgreSQL takes to compute it. A sandbox that
# is frozen in place uses memory too.
_USAGE = """
    SELECT ARRAY[count(*), coalesce(sum(run.vcpus), 0), coalesce(sum(run.memory_mib), 0) + (
        SELECT coalesce(sum(pause.frozen_mib), 0)
        FROM sandboxes_pause pause JOIN sandboxes_disk disk USING (sandbox_id)
        WHERE pause.frozen_mib > 0 AND disk.host_id = sandboxes_host.id AND NOT EXISTS (
            SELECT FROM sandboxes_run live WHERE live.sandbox_id = pause.sandbox_id AND live.ended_at IS NULL
        )
    )]
    FROM sandboxes_run run
    WHERE run.host_id = sandboxes_host.id AND run.ended_at IS NULL
"""


@dataclass(frozen=True)
class HostCapacity:
    host: Host
    runs: int = 0
    used_vcpus: int = 0
    used_memory_mib: int = 0

    @property
    def vcpus(self) -> float:
        return float(self.host.cores * settings.CPU_OVERCOMMIT)

    @property
    def memory_gb(self) -> float:
        return float(self.host.memory_mib * settings.MEMORY_OVERCOMMIT / 1024)

    @property
    def used_memory_gb(self) -> float:
        return self.used_memory_mib / 1024

    @property
    def free_vcpus(self) -> float:
        return self.vcpus - self.used_vcpus

    @property
    def free_memory_mib(self) -> float:
        return self.memory_gb * 1024 - self.used_memory_mib

    def is_large_enough_for(self, size: Size) -> bool:
        """Whether the size would fit if nothing else ran on the host."""
        return size.vcpus <= min(self.host.cores, self.vcpus) and size.memory_mib <= self.memory_gb * 1024

    def slots_for(self, size: Size) -> int:
        if size.vcpus > self.host.cores or self.host.disk_is_low:
            return 0
        by_memory = self.free_memory_mib / size.memory_mib if size.memory_mib else math.inf
        return max(int(min(self.free_vcpus / size.vcpus, by_memory)), 0)

    def fits(self, size: Size) -> bool:
        return self.slots_for(size) > 0


@dataclass(frozen=True)
class SizeAvailability:
    size: Size
    price: Price
    # Why the size cannot be started now, or None if it can.
    blocking_reason: str | None

    def blocked_by(self, reason: str | None) -> "SizeAvailability":
        return SizeAvailability(self.size, self.price, reason)


def open_hosts() -> QuerySet[Host]:
    return Host.objects.filter(accepting=True, is_draining=False, seen_at__gt=timezone.now() - SILENT_AFTER)


def regions() -> list[str]:
    return sorted(set(Host.objects.exclude(seen_at=None).values_list("region", flat=True)))


def find_region(name: str | None) -> str:
    """Without a name, returns the only region if there is just one, and otherwise `local`."""
    known = regions()
    wanted = name or (known[0] if len(known) == 1 else DEFAULT_REGION)
    if wanted not in known:
        message = f"No host is in the region {quoted(wanted)}. The regions are {', '.join(known)}."
        raise ApiError("invalid", message, field="region")
    return wanted


def list_size_availability(
    capacities: list[HostCapacity] | None = None, *, also: Size | None = None
) -> list[SizeAvailability]:
    """`also` is listed even if it is retired."""
    prices, capacities = current_prices(), open_capacities() if capacities is None else capacities
    return [
        SizeAvailability(size, prices[size.name], _blocking_reason(size, capacities))
        for size in Size.objects.all()
        if (size.is_offered or size == also) and size.name in prices
    ]


def default_size(choices: Sequence[SizeAvailability]) -> SizeAvailability:
    """Returns the default size or, if that does not fit, the largest smaller size that does."""
    default = next((availability for availability in choices if availability.size.is_default), choices[0])
    up_to_default = choices[: choices.index(default) + 1]
    return next(
        (availability for availability in reversed(up_to_default) if not availability.blocking_reason),
        up_to_default[0],
    )


def find_size(name: str | None, choices: Sequence[SizeAvailability]) -> SizeAvailability:
    if not name:
        return default_size(choices)

    for availability in choices:
        if availability.size.name == name.strip().lower():
            return availability
    names = ", ".join(availability.size.name for availability in choices)
    raise ApiError("invalid", f"There is no size {quoted(name)}. The sizes are {names}.", field="size")


def claim_host(
    size: Size,
    capacities: list[HostCapacity],
    *,
    only: Host | None = None,
    region: str | None = None,
    isolation: str | None = None,
    preferred: Collection[int] = (),
) -> Host:
    """Picks a host, and locks it until the caller has added its run and committed.

    `capacities` may be out of date. `only`, `region` and `isolation` are the filters that it was read with.
    If this raises an error, the last host that was tried stays locked until the caller rolls back.
    """
    fitting = [capacity for capacity in capacities if capacity.fits(size)]
    fitting.sort(
        key=lambda capacity: (
            bool(capacity.host.trouble),
            capacity.host.id not in preferred,
            -capacity.free_memory_mib,
        )
    )
    for candidate in fitting[:-1]:
        # Requests try hosts in different orders, so none may hold one host's lock while waiting for another's.
        with transaction.atomic():
            if host := _try_host(candidate.host, size):
                return host
            transaction.set_rollback(True)
    if fitting and (host := _try_host(fitting[-1].host, size)):
        return host

    if only and not (host := Host.objects.get(id=only.id)).is_open:
        cause = f"Its files are on the host {host}, which is {host.health.lower()}."
        raise ApiError("no_capacity", f"{cause} Try again later, or ask the operator.")

    known = _filter_hosts(Host.objects.exclude(address="").exclude(seen_at=None), only=only, region=region)
    if not (hosts := list(_filter_hosts(known, isolation=isolation))):
        raise _no_such_host(known, isolation)
    raise _no_capacity(size, hosts, {capacity.host.id for capacity in capacities}, is_bound=only is not None)


def _try_host(candidate: Host, size: Size) -> Host | None:
    """Locks the host, and returns it if it can still take the size."""
    host = Host.objects.select_for_update(no_key=True).get(id=candidate.id)
    # The usage needs a statement of its own, since one that waits for a lock misses the runs added meanwhile.
    (capacity,) = capacities_of([host])
    return host if capacity.fits(size) and not host.is_draining else None


def _no_such_host(known: QuerySet[Host], isolation: str | None) -> ApiError:
    if others := ", ".join(sorted({host.isolation for host in known})):
        message = f"No host has the isolation {isolation}. The suitable hosts have {others}."
    else:
        message = "There is no host for this sandbox. Ask the operator to add one."
    return ApiError("no_capacity", message)


def _no_capacity(size: Size, hosts: list[Host], tried: set[int], *, is_bound: bool) -> ApiError:
    """Explains why no suitable host took the sandbox. The most permanent causes are checked first."""
    large = [host for host in hosts if HostCapacity(host).is_large_enough_for(size)]
    usable = [host for host in large if host.is_open and host.id in tried]
    closed = [host for host in large if not host.is_open]

    if not large:
        cause = _blocking_reason(size, [HostCapacity(host) for host in hosts])
        message = f"{size} is too large. {cause}. Choose a smaller size, or ask the operator."
        return ApiError("no_capacity", message, field="size")
    if not usable and closed:
        causes = " ".join(f"The host {host} is {host.health.lower()}." for host in closed[:3])
        return ApiError("no_capacity", f"{causes} Try again later, or ask the operator.")
    if not usable and all(host.isolation == Isolation.EMULATED_MICROVM for host in large):
        message = (
            f"Only a host with the isolation {large[0].isolation} could take {size}. "
            "Ask for that isolation by name."
        )
        return ApiError("no_capacity", message, field="size")
    # If no host is usable here, a host has come back online since the capacities were read.
    if all(host.trouble for host in usable):
        late = (usable or large)[0]
        return ApiError("host_unreachable", f"The host {late} did not answer. Try again in a moment.")

    if all(host.disk_is_low for host in usable):
        advice = "Ask the operator to free some disk space."
    else:
        advice = "Stop another sandbox." if is_bound else "Stop another sandbox, or choose a smaller size."
    cause = _blocking_reason(size, capacities_of(usable)) or "The last free capacity was just taken"
    return ApiError("no_capacity", f"{size} cannot be started now. {cause}. {advice}", field="size")


def find_isolation(name: str | None) -> str | None:
    if (wanted := (name or "").strip().lower()) and wanted not in Isolation.values:
        raise ApiError(
            "invalid", f"The isolation is one of {', '.join(Isolation.values)}, and not {quoted(name)}."
        )
    return wanted or None


def open_capacities(
    *, only: Host | None = None, region: str | None = None, isolation: str | None = None
) -> list[HostCapacity]:
    """Returns the capacities of the hosts that accept sandboxes and match the filters.

    An emulated microVM is not a security boundary, so an installation with a secure host never falls back to one.
    """
    matching = _filter_hosts(open_hosts(), only=only, region=region, isolation=isolation)
    hosts = list(matching.annotate(usage=RawSQL(_USAGE, [])))

    secure = [host for host in hosts if host.isolation != Isolation.EMULATED_MICROVM]
    if secure != hosts and not (only or isolation):
        better = Host.objects.filter(isolation__in=(Isolation.MICROVM, Isolation.GVISOR)).exclude(address="")
        hosts = secure if better.exists() else hosts
    return [HostCapacity(host, *host.usage) for host in hosts]


def capacities_of(hosts: list[Host]) -> list[HostCapacity]:
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT id, ({_USAGE}) FROM sandboxes_host WHERE id = ANY(%s)", [[host.id for host in hosts]]
        )
        usage = dict(cursor.fetchall())
    return [HostCapacity(host, *usage.get(host.id, ())) for host in hosts]


def _filter_hosts(
    hosts: QuerySet[Host],
    *,
    only: Host | None = None,
    region: str | None = None,
    isolation: str | None = None,
) -> QuerySet[Host]:
    wanted = {"id": only and only.id, "region": region, "isolation": isolation}
    return hosts.filter(**{name: value for name, value in wanted.items() if value})


def _blocking_reason(size: Size, capacities: list[HostCapacity]) -> str | None:
    if any(capacity.fits(size) for capacity in capacities):
        return None
    if not capacities:
        return "No host takes sandboxes now"

    large_enough = [capacity for capacity in capacities if capacity.host.cores >= size.vcpus]
    if not large_enough:
        return f"No host has {size.vcpus} cores"
    if all(capacity.memory_gb * 1024 < size.memory_mib for capacity in large_enough):
        return f"No host has {size.memory_gb} GB of memory"
    if all(capacity.host.disk_is_low for capacity in large_enough):
        return "No host has disk space to spare"
    if all(capacity.free_memory_mib < size.memory_mib for capacity in large_enough):
        return f"No host has {size.memory_gb} GB of memory free"
    return f"No host has {size.vcpus} vCPU{'s' if size.vcpus > 1 else ''} free"
