"""Records what a host's runs are using, for the list of sandboxes, the Overview page and Operations."""

from collections.abc import Mapping
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from common.timelines import floor_time
from hypervisor.protocol.messages import HostReport, RunReport
from sandboxes.models import Host, Run

SAMPLE_EVERY = timedelta(seconds=5)

# A restarted daemon has forgotten the peaks. The run is locked, so that no row is added for one that is ending.
_RECORD_USE = """
    INSERT INTO sandboxes_runuse AS use
        (run_id, cpu_cores, memory_bytes, peak_cpu_cores, peak_memory_bytes, quiet_since)
    SELECT sample.* FROM unnest(%s::uuid[], %s::float8[], %s::int8[], %s::float8[], %s::int8[], %s::timestamptz[])
        AS sample (run_id)
    JOIN sandboxes_run run ON run.id = sample.run_id AND run.ended_at IS NULL
    FOR SHARE OF run SKIP LOCKED
    ON CONFLICT (run_id) DO UPDATE SET cpu_cores = excluded.cpu_cores, memory_bytes = excluded.memory_bytes,
        peak_cpu_cores = greatest(use.peak_cpu_cores, excluded.peak_cpu_cores),
        peak_memory_bytes = greatest(use.peak_memory_bytes, excluded.peak_memory_bytes),
        quiet_since = excluded.quiet_since
"""
_ADD_LOAD = """
    INSERT INTO sandboxes_hostload AS load (host_id, at, reports, cpu_cores, memory_bytes, most_runs)
    VALUES (%s, %s, 1, %s, %s, %s)
    ON CONFLICT (host_id, at) DO UPDATE SET reports = load.reports + 1,
        cpu_cores = load.cpu_cores + excluded.cpu_cores, memory_bytes = load.memory_bytes + excluded.memory_bytes,
        most_runs = greatest(load.most_runs, excluded.most_runs)
"""


def sample_if_due(host: Host, report: HostReport, runs: Mapping[Run, RunReport]) -> None:
    now = timezone.now()
    if host.sampled_at and now - host.sampled_at < SAMPLE_EVERY:
        return

    uses = [each.use for each in runs.values()]
    names = ("cpu_cores", "memory_bytes", "peak_cpu_cores", "peak_memory_bytes")
    cores, memory, *peaks = ([getattr(use, name) for use in uses] for name in names)
    quiet_since = [now - timedelta(seconds=use.quiet_seconds) for use in uses]
    with connection.cursor() as cursor:
        if runs:
            cursor.execute(_RECORD_USE, [[run.id for run in runs], cores, memory, *peaks, quiet_since])
        cursor.execute(_ADD_LOAD, [host.id, floor_time(now), sum(cores), sum(memory), len(runs)])

    pool = {"ready": report.warm_pool_ready.machines, "wanted": report.warm_pool_target.machines}
    Host.objects.filter(id=host.id).update(sampled_at=now, warm_pool=pool)
