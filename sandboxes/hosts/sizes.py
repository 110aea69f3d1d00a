"""The operator's list of sizes. A size is retired and never deleted, since sandboxes and usage refer to it."""

from decimal import Decimal

from django.db import transaction

from billing.prices.schedule import price_new_size
from common.errors import ApiError, quoted
from sandboxes.models import Size
from workspaces.audit.log import audit_operator
from workspaces.auth.actors import Operator

MAX_VCPUS, MAX_MEMORY_GB, MAX_SIZES = 255, 1024, 50


@transaction.atomic
def add_size(*, operator: Operator, vcpus: int, memory_gb: int, multiplier: Decimal) -> Size:
    if not (1 <= vcpus <= MAX_VCPUS and 1 <= memory_gb <= MAX_MEMORY_GB):
        raise ApiError(
            "invalid", f"A size has 1 to {MAX_VCPUS} vCPUs, and 1 to {MAX_MEMORY_GB:,} GB of memory."
        )
    if Size.objects.count() >= MAX_SIZES:
        raise ApiError("conflict", f"There are {MAX_SIZES} sizes, the most there can be.")

    size, is_new = Size.objects.get_or_create(
        name=Size.name_for(vcpus, memory_gb), defaults={"vcpus": vcpus, "memory_mib": memory_gb * 1024}
    )
    if not is_new:
        raise ApiError("conflict", f"There is already a size {size}.")
    price_new_size(size.name, multiplier)
    audit_operator(operator, None, "size.add", size, multiplier=str(multiplier))
    return size


@transaction.atomic
def set_offered(*, operator: Operator, name: str, offered: bool) -> None:
    """Offers or retires a size. Existing sandboxes of a retired size can still be started."""
    size = _lock(name)
    if size.is_default and not offered:
        raise ApiError("conflict", f"{size} is the default size. Make another the default first.")
    Size.objects.filter(pk=size.pk).update(is_offered=offered)
    audit_operator(operator, None, "size.offer" if offered else "size.retire", size)


@transaction.atomic
def make_default(*, operator: Operator, name: str) -> None:
    size = _lock(name)
    Size.objects.update(is_default=False)
    Size.objects.filter(pk=size.pk).update(is_default=True, is_offered=True)
    audit_operator(operator, None, "size.make_default", size)


def _lock(name: str) -> Size:
    sizes = {size.name: size for size in Size.objects.select_for_update(no_key=True)}
    if name not in sizes:
        raise ApiError("not_found", f"There is no size {quoted(name)}.")
    return sizes[name]
