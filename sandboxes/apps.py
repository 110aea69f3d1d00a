"""Gives a new installation its sizes and their prices, and connects the receivers of signals."""

from decimal import Decimal
from typing import Any

from django.db.models.signals import post_migrate

from common.apps import SubjectsConfig

DEFAULT_SIZE = "2vcpu-8gb"
# Each item is the vCPUs, the GB of memory and the price multiplier.
FIRST_SIZES = [(1, 2, "0.5"), (2, 8, "1"), (4, 16, "2"), (8, 32, "4"), (16, 64, "8")]


class SandboxesConfig(SubjectsConfig):
    default = True
    name = "sandboxes"

    def ready(self) -> None:
        from billing.alerts import default_size_asked
        from billing.prices.lists import retired_sizes_asked
        from sandboxes.closing import on_member_removed, on_workspace_closing
        from sandboxes.lifecycle.actions import sandbox_started
        from sandboxes.lifecycle.convergence import terminals_ended
        from sandboxes.setup.running import on_sandbox_started
        from sandboxes.terminals.review import on_terminals_ended
        from workspaces.accounts.workspaces import workspace_created
        from workspaces.administration.actions import workspace_closing
        from workspaces.members.actions import member_removed

        workspace_created.connect(_on_workspace_created)
        member_removed.connect(on_member_removed)
        workspace_closing.connect(on_workspace_closing)
        sandbox_started.connect(on_sandbox_started)
        terminals_ended.connect(on_terminals_ended)
        default_size_asked.connect(_default_size)
        retired_sizes_asked.connect(_retired_sizes)
        post_migrate.connect(_ensure_sizes, sender=self)


def _on_workspace_created(workspace: Any, **_: Any) -> None:
    from sandboxes.models import WorkspacePolicy

    WorkspacePolicy.objects.create(workspace=workspace)


def _default_size(**_: Any) -> str | None:
    from sandboxes.models import Size

    return Size.objects.filter(is_default=True).values_list("name", flat=True).first()


def _retired_sizes(**_: Any) -> list[str]:
    from sandboxes.models import Size

    return list(Size.objects.filter(is_offered=False).values_list("name", flat=True))


def _ensure_sizes(**_: Any) -> None:
    from django.db import transaction

    from billing.prices.lists import ensure_price_list
    from sandboxes.models import Size

    if Size.objects.exists():
        return

    with transaction.atomic():
        multipliers = {}
        for vcpus, memory_gb, multiplier in FIRST_SIZES:
            name = Size.name_for(vcpus, memory_gb)
            Size.objects.create(
                name=name, vcpus=vcpus, memory_mib=memory_gb * 1024, is_default=name == DEFAULT_SIZE
            )
            multipliers[name] = Decimal(multiplier)
        ensure_price_list(multipliers)
