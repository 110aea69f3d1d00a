"""Decides the size of a host's warm pool. The pool is not billed, and does not count against host capacity."""

from django.conf import settings

from hypervisor.protocol.messages import WarmPoolCounts
from sandboxes.hosts.placement import HostCapacity
from sandboxes.models import DEFAULT_DISK_GIB, Size

# How many blank disks and network interfaces to keep ready, for starts that find no pre-booted machine.
BLANK_DISKS = 4


def warm_pool_targets(capacity: HostCapacity) -> WarmPoolCounts:
    """Keeps no more machines of a size than could still start on the host, so the pool shrinks as the host fills."""
    if capacity.host.is_draining or not capacity.host.accepting:
        return WarmPoolCounts()

    wanted = settings.WARM_SANDBOXES
    counts = {
        size: min(wanted.get(size.name, wanted[""]), capacity.slots_for(size))
        for size in Size.objects.filter(is_offered=True).order_by("-is_default", "vcpus", "memory_mib")
    }
    machines = [(size.vcpus, size.memory_mib, count) for size, count in counts.items() if count]
    return WarmPoolCounts(
        disk_gib=DEFAULT_DISK_GIB,
        blank_disks=BLANK_DISKS,
        machines=machines,
        most_of_a_kind=max(counts.values(), default=0),
        demand_memory_mib=capacity.host.memory_mib * settings.WARM_MEMORY_PERCENT // 100,
    )
