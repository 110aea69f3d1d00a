"""Starts the forks that a request has saved. They count together, or are withdrawn together."""

import contextlib
import uuid

from django.db import transaction

from common.callers import require_caller
from common.errors import ApiError
from hypervisor.protocol.messages import RunReport
from sandboxes.commands.actions import run_own_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.outcomes import refresh_command
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.convergence import converge_soon, spec_of
from sandboxes.lifecycle.failed_starts import withdraw_start
from sandboxes.lifecycle.heartbeats import heartbeat
from sandboxes.lifecycle.reports import record_awaited_report
from sandboxes.lifecycle.transitions import request_end
from sandboxes.locks import locked
from sandboxes.models import KEPT, Run, Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor

BRANCH_SECONDS = 10

# This leaves the files and the index as they are.
_SWITCH_BRANCH = """
git switch --quiet --no-track --create "$SANDGLASS_BRANCH" || exit
git config "branch.$SANDGLASS_BRANCH.remote" origin
git config "branch.$SANDGLASS_BRANCH.merge" "refs/heads/$SANDGLASS_BRANCH"
"""


def start_forks(actor: Actor, parent: Sandbox, forks: list[Sandbox]) -> list[Sandbox]:
    shared = {"snapshot_id": uuid.uuid4()}
    runs = [fork.run for fork in forks if fork.run]
    try:
        with heartbeat(
            Run.objects.filter(id__in=[run.id for run in runs]), "abandon_at", due=runs[0].abandon_at
        ):
            specs = [
                spec_of(fork, run).model_copy(update=shared) for fork, run in zip(forks, runs, strict=True)
            ]
            with call_host(parent.host) as host:
                reports = host.fork(parent.id, specs)
        require_caller()
        return _record_all(actor, parent, forks, reports)
    except ApiError as error:
        for fork, run in zip(forks, runs, strict=True):
            _withdraw(fork, run, error)
        raise ApiError(error.code, f"{parent} was not forked. {error.cause}") from None


@transaction.atomic
def _record_all(
    actor: Actor, parent: Sandbox, forks: list[Sandbox], reports: list[RunReport]
) -> list[Sandbox]:
    if failed := next((report for report in reports if report.state != "running"), None):
        raise ApiError("start_failed", failed.detail or "One of the forks did not start.")

    # Every sandbox is locked before the first of them locks the wallet.
    rows = (
        Sandbox.objects.select_for_update(no_key=True)
        .filter(id__in=[fork.id for fork in forks])
        .order_by("id")
    )
    if any(state != State.STARTING for state in rows.values_list("state", flat=True)):
        raise ApiError("unavailable", "One of the forks was stopped or given up meanwhile. Try again.")

    report_of = {report.id: report for report in reports}
    started = [record_awaited_report(fork, report_of[fork.run_id]) for fork in forks if fork.run_id]
    audit(actor, "sandbox.fork", parent, count=len(forks))
    return started


def _withdraw(fork: Sandbox, run: Run, error: ApiError) -> None:
    if withdraw_start(fork.id, run.id, error).wanted in KEPT:
        with locked(fork.id) as current:
            if current.wanted in KEPT:
                request_end(current, State.DELETED, f"It was not created. {error.cause}")
    converge_soon(fork.id)


def switch_branches(forks: list[Sandbox]) -> list[Sandbox]:
    """Each fork can push only to a branch of its own. The forks have been made, whatever happens here."""
    commands = []
    for fork in forks:
        if fork.has_checkout and fork.state == State.RUNNING and fork.runs.count() == 1:
            with contextlib.suppress(ApiError):
                commands.append(run_own_command(fork, "branch", _switch_branch(fork)))
    for command in commands:
        with contextlib.suppress(ApiError):
            refresh_command(command, wait_seconds=BRANCH_SECONDS)
    return forks


def _switch_branch(fork: Sandbox) -> Invocation:
    return Invocation(
        ["bash", "-c", _SWITCH_BRANCH],
        cwd="/workspace",
        uses_tools=True,
        timeout=BRANCH_SECONDS,
        shown_as=f"git switch --create {fork.checkout.branch}",
    )
