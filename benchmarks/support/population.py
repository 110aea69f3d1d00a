"""Fills an installation with running sandboxes on simulated hosts. Django has to be set up first.

Their rows are inserted in bulk, and their credit is held through the real ledger.
"""

import itertools
import uuid
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from django.db import connection, transaction
from django.db.models import Max
from django.utils import timezone

from benchmarks.support.simulated_hosts import FleetClient
from billing import sweeps as billing_sweeps
from billing.credit.actions import change_credit
from billing.ledger.verification import find_faults
from billing.metering import holds
from billing.models import Hold
from billing.prices.lists import current_prices
from common.timelines import BUCKET, KEEP_FOR, floor_time
from sandboxes import sweeps
from sandboxes.hosts.placement import claim_host, open_capacities
from sandboxes.lifecycle.models import FailedStart
from sandboxes.models import Disk, Host, Run, RunUse, Sandbox, Sharing, Size, State
from sandboxes.overview.models import RunningCount
from workspaces.accounts.workspaces import create_workspace
from workspaces.auth.actors import Operator
from workspaces.models import User, Workspace

RUNS_PER_HOST = 50
RUNS_PER_WORKSPACE = 100

_OPERATOR = Operator("benchmark")
_LIFETIME = timedelta(hours=8)
# Copies a running sandbox, with its run and its hold, as ones that ended yesterday.
_COPY_AS_DELETED = """
    CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
    SELECT jsonb_build_object(
        'id', id, 'run_id', id, 'sandbox_id', id, 'hold_id', id, 'state', 'deleted', 'wanted', 'deleted',
        'covered_seconds', 0, 'billed_seconds', 0, 'charged', 0, 'closed_at', day, 'ended_at', day, 'expires_at', day
    ) AS changes
    FROM (SELECT gen_random_uuid() AS id, now() - interval '1 day' AS day FROM generate_series(1, %(count)s)) numbered;
    INSERT INTO billing_hold SELECT copy.* FROM billing_hold hold, copies, jsonb_populate_record(hold, changes) copy
    WHERE hold.id = %(run)s;
    INSERT INTO sandboxes_run SELECT copy.* FROM sandboxes_run run, copies, jsonb_populate_record(run, changes) copy
    WHERE run.id = %(run)s;
    INSERT INTO sandboxes_sandbox
    SELECT copy.* FROM sandboxes_sandbox sandbox, copies, jsonb_populate_record(sandbox, changes) copy
    WHERE sandbox.run_id = %(run)s;
"""


def add_hosts(fleet: FleetClient, sockets: Path, numbers: range) -> int:
    """Adds hosts, and spreads each workspace's sandboxes over them. Returns the seconds that each sandbox has run."""
    seconds = Hold.objects.aggregate(most=Max("billed_seconds", default=0))["most"]
    first, last = (end * RUNS_PER_HOST // RUNS_PER_WORKSPACE for end in (numbers.start, numbers.stop))
    workspaces = [add_workspace(f"team-{number}") for number in range(first, last)]

    for number in numbers:
        places = range(number * RUNS_PER_HOST, (number + 1) * RUNS_PER_HOST)
        add_host(
            fleet, sockets / f"host-{number}", [workspaces[n % len(workspaces)] for n in places], seconds
        )

    connection.cursor().execute("VACUUM ANALYZE")
    return int(seconds)


def add_host(fleet: FleetClient, socket: Path, workspaces: list[Workspace], seconds: int) -> None:
    """Adds a host with one sandbox for each entry of `workspaces`. Each sandbox has run for `seconds`."""
    host = Host.objects.create(name=socket.name)
    runs = _add_runs(host, workspaces, seconds)
    fleet.call("add_host", str(socket), {str(run.id): run.hold.covered_seconds for run in runs})
    Host.objects.filter(id=host.id).update(address=str(socket))


def add_workspace(name: str) -> Workspace:
    workspace = create_workspace(name=name, owner=User.objects.get(), operator=_OPERATOR)
    change_credit(
        workspace=workspace,
        kind="grant",
        amount=Decimal(1000),
        reference=name,
        reason=name,
        operator=_OPERATOR,
    )
    return workspace


def add_history(workspace: Workspace, *, deleted: int, failures: int) -> None:
    """Adds what the overview reads. A third of the running sandboxes are idle, and a third are far too large."""
    now, running = timezone.now(), list(Run.objects.filter(sandbox__workspace=workspace))
    RunUse.objects.bulk_create(
        RunUse(
            run=run,
            cpu_cores=cores,
            peak_cpu_cores=cores,
            memory_bytes=2**28,
            peak_memory_bytes=2**28,
            quiet_since=now - timedelta(hours=1 if cores == 0 else 0),
        )
        for run, cores in zip(running, itertools.cycle((0, 0.2, 2)))
    )
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(_COPY_AS_DELETED, {"run": running[0].id, "count": deleted})
    FailedStart.objects.bulk_create(
        FailedStart(
            workspace=workspace,
            hour=at,
            latest_at=at,
            code="no_capacity",
            person=f"{n % 50}@example.com",
            count=1,
        )
        for n in range(failures)
        if (at := now - timedelta(minutes=n))
    )
    RunningCount.objects.bulk_create(
        RunningCount(workspace=workspace, at=floor_time(now) - n * BUCKET, most=len(running))
        for n in range(1, KEEP_FOR // BUCKET)
    )
    connection.cursor().execute("VACUUM ANALYZE")


@transaction.atomic
def _add_runs(host: Host, workspaces: list[Workspace], seconds: int) -> list[Run]:
    size, started_at = Size.objects.get(is_default=True), timezone.now() - timedelta(seconds=seconds)
    price, runs = current_prices()[size.name], []
    for workspace in workspaces:
        run_id = uuid.uuid4()
        sandbox = Sandbox(
            workspace=workspace,
            name=f"box-{run_id.hex[:12]}",
            creator_email="owner@localhost",
            size=size,
            isolation="microvm",
            wanted=State.RUNNING,
            state=State.RUNNING,
            ttl_seconds=_LIFETIME.seconds,
            first_started_at=started_at,
            expires_at=started_at + _LIFETIME,
            run_id=run_id,
        )
        terms = {
            "size": size.name,
            "multiplier": price.multiplier,
            **vars(price.tariff),
            **sandbox.subject.columns,
        }
        hold = Hold(id=run_id, wallet_id=workspace.id, started_at=started_at, **terms)
        shape = {"vcpus": size.vcpus, "memory_mib": size.memory_mib}
        runs.append(Run(id=run_id, sandbox=sandbox, host=host, hold=hold, started_at=started_at, **shape))

    Sandbox.objects.bulk_create(run.sandbox for run in runs)
    Disk.objects.bulk_create(Disk(sandbox=run.sandbox, host=host, size_gib=20) for run in runs)
    Sharing.objects.bulk_create(Sharing(sandbox=run.sandbox) for run in runs)
    Hold.objects.bulk_create(run.hold for run in runs)
    Run.objects.bulk_create(runs)
    for reached in sorted({0, seconds}):
        holds.renew_holds({run.hold: reached for run in runs})
    return runs


def sweep() -> None:
    """Runs the sweeps, and every Celery job that they queue, one after another in this process."""
    sweeps.sweep.app.conf.update(CELERY_TASK_ALWAYS_EAGER=True, CELERY_TASK_EAGER_PROPAGATES=True)
    sweeps.sweep()
    billing_sweeps.sweep()


@transaction.atomic
def place() -> None:
    claim_host(Size.objects.get(is_default=True), open_capacities())


def verify() -> None:
    if faults := list(find_faults()):
        raise SystemExit(f"The ledger does not verify: {faults[0]}")
