"""Fetches one host's report, and makes the database and the host agree."""

import logging

from django.db import transaction
from django.utils import timezone

from billing.metering import holds
from common.errors import ApiError
from hypervisor.protocol.messages import HostReport, RunReport
from sandboxes.background import logging_failure, queue_for_worker
from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.drives import attachments
from sandboxes.fleet.sampling import sample_if_due
from sandboxes.fleet.warm_pools import warm_pool_targets
from sandboxes.hosts.client import call_host
from sandboxes.hosts.placement import HostCapacity
from sandboxes.lifecycle.pausing import end_if_idle
from sandboxes.lifecycle.reports import record_report
from sandboxes.lifecycle.transitions import lease_seconds
from sandboxes.models import Host, Run, Sandbox, State
from sandboxes.network_policy import policy_of
from sandboxes.secrets.delivery import audit_uses, restore_secrets
from sandboxes.terminals.review import review_terminals

logger = logging.getLogger(__name__)

_UNKNOWN_RUN = "The host has no record of the run, as after a restore. Start the sandbox again."


def reconcile_host(host: Host) -> None:
    # Read this before the report. A run that had started by then and is missing from the report is really lost.
    known_before = set(host.runs.filter(ended_at=None, started_at__isnull=False).values_list("id", flat=True))
    with call_host(host) as client:
        report = client.report()
    record_capacity(host, report)

    live = {
        run.id: run
        for run in host.runs.filter(ended_at=None).select_related("sandbox__workspace__policy", "hold")
    }
    reports = {run.id: run for run in report.runs}
    for run_id in known_before & live.keys() - reports.keys():
        reports[run_id] = RunReport(
            id=run_id,
            state="ended",
            cause="failed",
            detail=_UNKNOWN_RUN,
        )

    # This comes before the host is told to forget an ended run, and that run's terminals with it.
    review_terminals(host, report)

    continuing = {}
    for run_report in reports.values():
        with logging_failure(f"run {run_report.id}"):
            if not (run := live.get(run_report.id)):
                _remove_stale_run(host, run_report)
            elif _reconcile_run(host, run, run_report):
                continuing[run] = run_report

    _renew(host, continuing)
    _reconcile_commands(host, report)
    audit_uses(host, report.secret_uses)
    sample_if_due(host, report, continuing)

    if report.missing_images:
        queue_for_worker("restore_images", host.id, 2)

    runs = live.values()
    capacity = HostCapacity(
        host, len(runs), sum(run.vcpus for run in runs), sum(run.memory_mib for run in runs)
    )
    if (target := warm_pool_targets(capacity)) != report.warm_pool_target:
        with call_host(host) as client:
            client.set_warm_pool_target(target)


def record_capacity(host: Host, report: HostReport) -> None:
    if host.identity not in ("", report.identity):
        message = f"Another machine answers in place of {host}. With several portals, each needs --no-host."
        raise ApiError("host_error", message)

    reported = (
        "identity",
        "isolation",
        "region",
        "cores",
        "memory_mib",
        "accepting",
        "disk_is_low",
        "package_hosts",
    )
    facts = {name: getattr(report, name) for name in reported} | {"trouble": "", "seen_at": timezone.now()}
    Host.objects.filter(id=host.id).update(**facts)
    vars(host).update(facts)


def _reconcile_run(host: Host, run: Run, report: RunReport) -> bool:
    """Returns True if the run continues."""
    sandbox = run.sandbox
    if report.state == "ended" or (report.seconds is not None and not run.started_at):
        record_report(sandbox.id, report)
        return False
    if report.state != "running" or report.seconds is None or sandbox.state != State.RUNNING:
        return False

    if report.mounts and attachments.is_worth_recording(run, report):
        record_report(sandbox.id, report)
    if sandbox.idle_stop_seconds and report.idle_seconds >= sandbox.idle_stop_seconds:
        end_if_idle(sandbox.id, run.id)
        return False
    if report.network_digest != policy_of(sandbox).digest:
        _restore_network(host, run)
    # A failure here must not cost the run its renewal.
    with logging_failure(f"the secrets of run {run.id}"):
        restore_secrets(host, run, report.secrets_version)
    return True


def _restore_network(host: Host, run: Run) -> None:
    # Read the sandbox again, so that a policy change made during this round is not undone.
    policy = policy_of(Sandbox.objects.get(id=run.sandbox_id))
    with call_host(host) as client:
        client.set_network(run.id, policy)


def _renew(host: Host, reports: dict[Run, RunReport]) -> None:
    """Renews holds, and then sets each lease to match its hold, also when the hold has shrunk.

    Credit is held before the lease is extended, so a crash between the two steps costs nobody anything.
    """
    seconds_of = {run: report.seconds or 0 for run, report in reports.items()}
    due = {
        run: seconds for run, seconds in seconds_of.items() if holds.is_renewal_due(run.hold, int(seconds))
    }
    if due:
        _renew_holds(due)

    wanted = {run: lease_seconds(run.sandbox, run) for run in reports}
    if changed := {run.id: lease for run, lease in wanted.items() if lease != reports[run].lease_seconds}:
        with call_host(host) as client:
            client.renew_leases(changed)


def _renew_holds(due: dict[Run, float]) -> None:
    """Renews all holds in one transaction, or one by one if that fails."""
    with logging_failure(f"the holds of {len(due)} runs"):
        with transaction.atomic():
            # A sandbox that another transaction has locked is skipped until the next round.
            sandboxes = Sandbox.objects.select_for_update(no_key=True, skip_locked=True)
            expiries = dict(
                sandboxes.filter(run__in=due, state=State.RUNNING).values_list("run", "expires_at")
            )
            holds.renew_holds(
                {
                    run.hold: run.billable_seconds(due[run], expiries[run.id])
                    for run in due
                    if run.id in expiries
                }
            )
        return

    for run, seconds in due.items():
        # A lease must not be based on a renewal that was rolled back.
        run.hold.refresh_from_db()
        if len(due) > 1:
            _renew_holds({run: seconds})


def _remove_stale_run(host: Host, report: RunReport) -> None:
    """Stops and removes a run that the database has as ended, or does not know."""
    with call_host(host) as client:
        if report.state != "ended":
            client.stop_run(report.id)
        client.forget_run(report.id)


def _reconcile_commands(host: Host, report: HostReport) -> None:
    running = {command_id for run in report.runs for command_id in run.running_commands}
    for command in Command.objects.filter(state__in=UNFINISHED, is_paused=False, run__host=host).defer(
        "line", "encrypted_spec"
    ):
        if command.id not in running:
            with logging_failure(f"command {command.id}"):
                refresh_command(command)
