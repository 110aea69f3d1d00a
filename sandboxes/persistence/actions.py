"""Makes a sandbox persistent."""

from dataclasses import replace

from billing import clock
from billing.metering import holds
from billing.prices.lists import price_list_at
from common.errors import ApiError
from common.notifications import notify_pages
from common.quantities import format_seconds
from sandboxes.access import require_control
from sandboxes.developers.limits import refuse_if_held_to_presets
from sandboxes.lifecycle.lifetimes import Lifetime, parse_ttl
from sandboxes.lifecycle.memory import meter_storage
from sandboxes.lifecycle.transitions import expire_if_due
from sandboxes.locks import locked
from sandboxes.models import KEPT, Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor


def bill_once_persistent(sandbox: Sandbox) -> int | None:
    """Returns what the current run would cost so far if the sandbox were persistent, or None if it is not running."""
    if not (run := sandbox.live_run) or run.stop_requested_at:
        return None
    step = price_list_at(clock.now()).persistent_increment_seconds
    return replace(run.hold.tariff, increment_seconds=step).bill(run.hold.elapsed_seconds)


def make_persistent(*, actor: Actor, sandbox: Sandbox, ttl: str | float | None = None) -> Sandbox:
    """Makes a sandbox persistent, which needs no credit. `ttl` still counts from the first start."""
    require_control(actor, sandbox)
    refuse_if_held_to_presets(actor, "make a sandbox persistent")
    with locked(sandbox.id) as sandbox:
        lifetime = parse_ttl(ttl, persistent=True, since=sandbox.first_started_at)
        expire_if_due(sandbox)
        if sandbox.wanted in KEPT:
            _persist(actor, sandbox, lifetime)
            return sandbox
    raise ApiError("conflict", f"It is too late: the sandbox {sandbox} is {sandbox.state}. {sandbox.reason}")


def _persist(actor: Actor, sandbox: Sandbox, lifetime: Lifetime) -> None:
    seconds = lifetime.seconds
    if seconds < sandbox.ttl_seconds:
        message = f"A lifetime can only grow, and that of {sandbox} is {format_seconds(sandbox.ttl_seconds)} already."
        raise ApiError("invalid", message, field="ttl")
    if sandbox.is_persistent and seconds == sandbox.ttl_seconds:
        return

    if (run := sandbox.live_run) and not sandbox.is_persistent and not run.stop_requested_at:
        holds.change_increment(run.hold, price_list_at(clock.now()).persistent_increment_seconds)
    sandbox.is_persistent, sandbox.expiry_warnings = True, 0
    sandbox.ttl_seconds, sandbox.expires_at, sandbox.has_fixed_expiry = lifetime
    sandbox.save()
    meter_storage(sandbox)
    audit(actor, "sandbox.persist", sandbox, ttl=format_seconds(seconds))
    notify_pages(sandbox.workspace_id)
