"""Moves a sandbox's expiry later."""

import contextlib
from datetime import timedelta

from common.errors import ApiError
from common.notifications import notify_pages
from common.quantities import format_seconds, parse_seconds
from sandboxes.access import require_control
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.transitions import expire_if_due, lease_seconds
from sandboxes.locks import locked
from sandboxes.models import KEPT, MAX_TTL_SECONDS, Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor


def parse_extension(by: str | float) -> int:
    return round(parse_seconds(by, field="extension", least=1, most=MAX_TTL_SECONDS))


def extend_sandbox(*, actor: Actor, sandbox: Sandbox, by: str | float) -> Sandbox:
    """The whole lifetime, from the first start, stays within the workspace's longest. The price does not change."""
    require_control(actor, sandbox)
    seconds = parse_extension(by)
    with locked(sandbox.id) as sandbox:
        expire_if_due(sandbox)
        if is_kept := sandbox.wanted in KEPT:
            _extend(actor, sandbox, seconds)
    if not is_kept:
        raise ApiError(
            "conflict", f"It is too late: the sandbox {sandbox} is {sandbox.state}. {sandbox.reason}"
        )

    # The sweep would tell the host within seconds, which is too late for a sandbox that was about to expire.
    if (run := sandbox.live_run) and sandbox.state == State.RUNNING:
        with contextlib.suppress(ApiError), call_host(sandbox.host) as host:
            host.renew_leases({run.id: lease_seconds(sandbox, run)})
    return sandbox


def _extend(actor: Actor, sandbox: Sandbox, seconds: int) -> None:
    if seconds > (most := sandbox.extendable_seconds):
        left = f"can be extended by at most {format_seconds(most)}" if most else "cannot be extended"
        cause = (
            f"{sandbox} {left}, since the longest lifetime is {format_seconds(sandbox.longest_ttl_seconds)}."
        )
        if sandbox.has_longest_possible_ttl:
            raise ApiError("invalid", f"{cause} A snapshot keeps its files for longer.", field="by")
        raise ApiError(
            "invalid",
            cause,
            api_advice="An admin can raise that, with `sandglass workspaces rules --longest-lifetime 7d`.",
            page_advice="An owner or admin can raise that under Workspace, Rules.",
            field="by",
        )

    sandbox.ttl_seconds += seconds
    sandbox.expires_at += timedelta(seconds=seconds)
    sandbox.expiry_warnings = 0
    sandbox.save(update_fields=["ttl_seconds", "expires_at", "expiry_warnings"])
    audit(actor, "sandbox.extend", sandbox, added=format_seconds(seconds))
    notify_pages(sandbox.workspace_id)
