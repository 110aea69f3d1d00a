"""Acts on the terminals in a host's report: audits those that have ended, and closes those whose user lost access."""

import signal
from typing import Any

from common.notifications import notify_pages
from hypervisor.protocol.messages import HostReport, TerminalReport
from sandboxes.access import activity_of, sandboxes_still_usable
from sandboxes.background import logging_failure
from sandboxes.hosts.client import call_host
from sandboxes.locks import locked
from sandboxes.models import Host, Run, Sandbox, State
from sandboxes.terminals.access import Owner
from workspaces.audit.log import audit
from workspaces.auth.revocation import claim_review
from workspaces.models import User

# A run this new may have got its terminals from saved memory, after the latest check of access.
NEW_RUN_SECONDS = 10


def review_terminals(host: Host, report: HostReport) -> None:
    terminals = {run.id: run.terminals for run in report.runs if run.terminals}
    if not terminals:
        return

    checks_access = claim_review(f"terminals on host {host.id}")
    checked = {run.id for run in report.runs if checks_access or (run.seconds or 0) < NEW_RUN_SECONDS}
    due = [
        key for key, found in terminals.items() if key in checked or any(t.state != "running" for t in found)
    ]
    # A host is trusted only about its own runs.
    for run in Run.objects.filter(id__in=due, host=host).select_related("sandbox__workspace"):
        for terminal in terminals[run.id]:
            with logging_failure(f"terminal {terminal.id}"):
                owner = Owner.model_validate(terminal.owner)
                if terminal.state != "running":
                    _audit_end(run.sandbox, terminal, owner)
                    with call_host(host) as client:
                        client.settle_terminal(run.id, terminal.id)
                elif (
                    run.id in checked
                    and run.sandbox.state == State.RUNNING
                    and not _has_access(run.sandbox, owner)
                ):
                    with call_host(host) as client:
                        client.signal_terminal(run.sandbox_id, terminal.id, signal.SIGHUP)


def on_terminals_ended(sandbox: Sandbox, terminals: list[TerminalReport], **_: Any) -> None:
    for terminal in terminals:
        _audit_end(sandbox, terminal, Owner.model_validate(terminal.owner))


def _has_access(sandbox: Sandbox, owner: Owner) -> bool:
    if not (user := User.objects.filter(pk=owner.user_id).first()):
        return False
    if owner.origin == "browser" and user.reclaimed_at and owner.opened_at < user.reclaimed_at:
        return False
    return sandboxes_still_usable(user, sandbox.workspace, owner.token_id).filter(id=sandbox.id).exists()


def _audit_end(sandbox: Sandbox, terminal: TerminalReport, owner: Owner) -> None:
    """Sweeps may overlap, or crash between writing the row and telling the host, so this looks for the row first."""
    ends = activity_of(sandbox).filter(action="terminal.end", created_at__gte=owner.opened_at)
    with locked(sandbox.id):
        if sandbox.terminal_shares.filter(terminal_id=terminal.id).delete()[0]:
            notify_pages(sandbox.workspace_id)
        if not ends.filter(detail__command=str(terminal.id)).exists():
            detail = {"opened_by": owner.email, "state": terminal.state, "seconds": int(terminal.seconds)}
            audit(sandbox.workspace, "terminal.end", sandbox, command=str(terminal.id), **detail)
