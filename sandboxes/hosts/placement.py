"""Which sizes are on offer, and the claim of a host's capacity for a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from django.utils import timezone

from billing.prices.lists import Price, current_prices
from common.errors import Refusal, quoted
from sandboxes.models import DEFAULT_REGION, SILENT_AFTER, Host, Isolation, Run, Size


@dataclass(frozen=True)
class Room:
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
        """If nothing else ran there."""
        return size.vcpus <= min(self.host.cores, self.vcpus) and size.memory_mib <= self.memory_gb * 1024

    def places_for(self, size: Size) -> int:
        if size.vcpus > self.host.cores or self.host.disk_is_low:
            return 0
        return max(int(min(self.free_vcpus / size.vcpus, self.free_memory_mib / size.memory_mib)), 0)

    def fits(self, size: Size) -> bool:
        return self.places_for(size) > 0


@dataclass(frozen=True)
class Offer:
    size: Size
    price: Price
    # Why it cannot be had now, if it cannot.
    obstacle: str | None


def open_hosts() -> QuerySet[Host]:
    return Host.objects.filter(accepting=True, is_draining=False, seen_at__gt=timezone.now() - SILENT_AFTER)


def regions() -> list[str]:
    return sorted(set(Host.objects.exclude(seen_at=None).values_list("region", flat=True)))


def find_region(name: str | None) -> str:
    """Without a name it is `local`, or else the only one."""
    known = regions()
    wanted = name or (known[0] if len(known) == 1 else DEFAULT_REGION)
    if wanted not in known:
        message = f"No host is in the region {quoted(wanted)}. The regions are {', '.join(known)}."
        raise Refusal("invalid", message, field="region")
    return wanted


def offers(rooms: list[Room] | None = None) -> list[Offer]:
    prices, rooms = current_prices(), open_rooms() if rooms is None else rooms
    return [
        Offer(size, prices[size.name], _obstacle(size, rooms))
        for size in Size.objects.filter(name__in=prices, is_offered=True)
    ]


def default_offer(choices: Sequence[Offer]) -> Offer:
    """The default size, or the largest smaller one that fits."""
    default = next((offer for offer in choices if offer.size.is_default), choices[0])
    up_to_default = choices[: choices.index(default) + 1]
    return next((offer for offer in reversed(up_to_default) if not offer.obstacle), up_to_default[0])


def find_offer(name: str | None, choices: Sequence[Offer]) -> Offer:
    if not name:
        return default_offer(choices)

    for offer in choices:
        if offer.size.name == name.strip().lower():
            return offer
    names = ", ".join(offer.size.name for offer in choices)
    raise Refusal("invalid", f"There is no size {quoted(name)}. The sizes are {names}.", field="size")


def claim_host(
    size: Size,
    rooms: list[Room],
    *,
    only: Host | None = None,
    region: str | None = None,
    isolation: str | None = None,
) -> Host:
    """Locks the host until the transaction ends, by when the caller has added its run.

    The rooms may be out of date. The other arguments are what they were limited to, if they were.
    """
    fitting = [room for room in rooms if room.fits(size)]
    for candidate in sorted(fitting, key=lambda room: (bool(room.host.trouble), -room.free_memory_mib)):
        # Creates try hosts in different orders, so none may keep one host's lock while it waits for another's.
        with transaction.atomic():
            host = Host.objects.select_for_update(no_key=True).get(id=candidate.host.id)
            (room,) = rooms_on([host])
            if room.fits(size) and not host.is_draining:
                return host
            transaction.set_rollback(True)

    if only and not (host := Host.objects.get(id=only.id)).is_open:
        cause = f"Its files are on the host {host}, which is {host.health.lower()}."
        raise Refusal("no_capacity", f"{cause} Try again later, or ask the operator.")

    known = _limited(Host.objects.exclude(address="").exclude(seen_at=None), only=only, region=region)
    if not (hosts := list(_limited(known, isolation=isolation))):
        raise _no_such_host(known, isolation)
    raise _no_room(size, hosts, {room.host.id for room in rooms}, is_bound=only is not None)


def _no_such_host(known: QuerySet[Host], isolation: str | None) -> Refusal:
    if others := ", ".join(sorted({host.isolation for host in known})):
        message = f"No host has the isolation {isolation}. The hosts that could take it have {others}."
    else:
        message = "No host is there to take it. Ask the operator to add one."
    return Refusal("no_capacity", message)


def _no_room(size: Size, hosts: list[Host], tried: set[int], *, is_bound: bool) -> Refusal:
    """Why none of the hosts that suit it took it, from the most lasting cause to the most passing."""
    large = [host for host in hosts if Room(host).is_large_enough_for(size)]
    usable = [host for host in large if host.is_open and host.id in tried]
    closed = [host for host in large if not host.is_open]

    if not large:
        cause = _obstacle(size, [Room(host) for host in hosts])
        message = f"{size} is too large. {cause}. Choose a smaller size, or ask the operator."
        return Refusal("no_capacity", message, field="size")
    if not usable and closed:
        causes = " ".join(f"The host {host} is {host.health.lower()}." for host in closed[:3])
        return Refusal("no_capacity", f"{causes} Try again later, or ask the operator.")
    if not usable and all(host.isolation == Isolation.EMULATED_MICROVM for host in large):
        message = (
            f"Only a host with the isolation {large[0].isolation} could take {size}. Ask for that by name."
        )
        return Refusal("no_capacity", message, field="size")
    # With none usable, one has come back since the rooms were read.
    if all(host.trouble for host in usable):
        late = (usable or large)[0]
        return Refusal("host_unreachable", f"The host {late} did not answer. Try again in a moment.")

    if all(host.disk_is_low for host in usable):
        advice = "Ask the operator to make room."
    else:
        advice = "Stop another sandbox." if is_bound else "Stop another sandbox, or choose a smaller size."
    cause = _obstacle(size, rooms_on(usable)) or "The last room was just taken"
    return Refusal("no_capacity", f"{size} cannot be started now. {cause}. {advice}", field="size")


def find_isolation(name: str | None) -> str | None:
    if (wanted := (name or "").strip().lower()) and wanted not in Isolation.values:
        raise Refusal(
            "invalid", f"The isolation is one of {', '.join(Isolation.values)}, and not {quoted(name)}."
        )
    return wanted or None


def open_rooms(
    *, only: Host | None = None, region: str | None = None, isolation: str | None = None
) -> list[Room]:
    """An emulated microVM is no security boundary. Nothing falls back to one, in an installation that has better."""
    hosts = list(_limited(open_hosts(), only=only, region=region, isolation=isolation))

    secure = [host for host in hosts if host.isolation != Isolation.EMULATED_MICROVM]
    if secure != hosts and not (only or isolation):
        better = Host.objects.filter(isolation__in=(Isolation.MICROVM, Isolation.GVISOR)).exclude(address="")
        hosts = secure if better.exists() else hosts
    return rooms_on(hosts)


def rooms_on(hosts: list[Host]) -> list[Room]:
    live = Run.objects.filter(ended_at=None, host__in=hosts).values_list("host")
    used = {host_id: rest for host_id, *rest in live.annotate(Count("pk"), Sum("vcpus"), Sum("memory_mib"))}
    return [Room(host, *used.get(host.id, ())) for host in hosts]


def _limited(
    hosts: QuerySet[Host],
    *,
    only: Host | None = None,
    region: str | None = None,
    isolation: str | None = None,
) -> QuerySet[Host]:
    wanted = {"id": only and only.id, "region": region, "isolation": isolation}
    return hosts.filter(**{name: value for name, value in wanted.items() if value})


def _obstacle(size: Size, rooms: list[Room]) -> str | None:
    if any(room.fits(size) for room in rooms):
        return None
    if not rooms:
        return "No host takes sandboxes now"

    large_enough = [room for room in rooms if room.host.cores >= size.vcpus]
    if not large_enough:
        return f"No host has {size.vcpus} cores"
    if all(room.memory_gb * 1024 < size.memory_mib for room in large_enough):
        return f"No host has {size.memory_gb} GB of memory"
    if all(room.host.disk_is_low for room in large_enough):
        return "No host has disk space to spare"
    if all(room.free_memory_mib < size.memory_mib for room in large_enough):
        return f"No host has {size.memory_gb} GB of memory free"
    return f"No host has {size.vcpus} vCPU{'s' if size.vcpus > 1 else ''} free"
