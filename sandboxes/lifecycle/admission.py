"""Begins a sandbox's run once it has its image, its drives, host capacity and credit, or makes it wait."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from billing.prices.lists import current_prices
from common.errors import ApiError
from common.quantities import parse_seconds
from sandboxes.drives import attachments
from sandboxes.drives.models import Mount
from sandboxes.hosts.placement import claim_host, open_capacities
from sandboxes.images import use
from sandboxes.lifecycle.transitions import begin_run, begin_wait, end_wait
from sandboxes.locks import locked
from sandboxes.models import Sandbox, State

MAX_WAIT_SECONDS = 8 * 3600
MAX_WAITING = 200


def parse_wait(wait: str | float | None) -> float:
    return parse_seconds(wait or 0, field="wait", least=0, most=MAX_WAIT_SECONDS)


def admit(
    sandbox: Sandbox,
    mounts: Sequence[Mount],
    reason: str,
    *,
    token_id: UUID | None,
    wait_seconds: float = 0,
    undo_to: State | None = None,
) -> None:
    """The caller has locked the sandbox and the drives."""
    until = timezone.now() + timedelta(seconds=wait_seconds)
    if blocking_reason := use.blocking_reason(sandbox):
        begin_wait(sandbox, blocking_reason, until=until, token_id=token_id)
        return
    if blocking_reason := attachments.blocking_reason(sandbox, mounts):
        if not wait_seconds:
            raise ApiError(
                "drive_in_use",
                blocking_reason,
                api_advice="Stop that, queue for the drive (`--wait 10m`), or mount it frozen (`DRIVE:snapshot`).",
                page_advice="Stop that sandbox first. A new sandbox can also wait for the drive, or mount it frozen.",
                field="mounts",
            )
        if any(
            attachments.queue_of(mount.drive).count() >= MAX_WAITING
            for mount in mounts
            if not mount.read_only
        ):
            raise ApiError(
                "drive_in_use",
                f"{blocking_reason} {MAX_WAITING} sandboxes are waiting, the most there can be.",
            )
        begin_wait(sandbox, f"It is waiting its turn. {blocking_reason}", until=until, token_id=token_id)
        return

    price = current_prices().get(sandbox.size.name)
    if price is None:
        raise ApiError(
            "conflict", f"The size {sandbox.size} has no price any more. Ask the operator to give it one."
        )
    # The disk is on this host, so the sandbox cannot run on another.
    claim_host(sandbox.size, open_capacities(only=sandbox.host), only=sandbox.host)
    begin_run(sandbox, price, reason, mounts=mounts, token_id=token_id, undo_to=undo_to)


def locked_mounts(sandbox: Sandbox) -> list[Mount]:
    mounts = list(sandbox.mounts.all())
    attachments.lock_drives(mounts)
    return mounts


def start_if_ready(sandbox_id: UUID) -> bool:
    """Starts a waiting sandbox if its image is ready and its drives are free. Returns True if its run has begun."""
    with locked(sandbox_id) as sandbox:
        if not sandbox.is_waiting:
            return False
        try:
            if use.blocking_reason(sandbox):
                return False
        except ApiError as error:
            end_wait(sandbox, error)
            return False

        mounts = locked_mounts(sandbox)
        if blocking_reason := attachments.blocking_reason(sandbox, mounts):
            if sandbox.drive_wait.until <= timezone.now():
                end_wait(sandbox, ApiError("drive_in_use", f"It gave up waiting. {blocking_reason}"))
            return False

        try:
            with transaction.atomic():
                admit(
                    sandbox,
                    mounts,
                    "Its turn came." if mounts else "Its image is ready.",
                    token_id=sandbox.drive_wait.token_id,
                )
        except ApiError as error:
            end_wait(Sandbox.objects.get(id=sandbox_id), error)
            return False
        return True
