"""Counts running sandboxes as time passes, so that a chart of them need not read every run."""

from datetime import datetime

from django.db import connection
from django.db.models import Max
from django.utils import timezone

from common.timelines import Timeline, floor_time
from sandboxes.overview.models import RunningCount
from workspaces.models import Workspace

_COUNT = """
    INSERT INTO sandboxes_runningcount AS counted (workspace_id, at, most)
    SELECT sandbox.workspace_id, %s, count(*)
    FROM sandboxes_run run JOIN sandboxes_sandbox sandbox ON sandbox.id = run.sandbox_id
    WHERE run.ended_at IS NULL AND run.started_at IS NOT NULL
    GROUP BY 1 ORDER BY 1
    ON CONFLICT (workspace_id, at) DO UPDATE SET most = excluded.most WHERE excluded.most > counted.most
"""


def count_running() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_COUNT, [floor_time(timezone.now())])


def running_over(workspace: Workspace, timeline: Timeline) -> dict[datetime, int]:
    counts = RunningCount.objects.filter(workspace=workspace, at__gte=timeline.starts[0])
    found = dict(counts.annotate(step=timeline.step_of("at")).values_list("step").annotate(Max("most")))
    return {start: found.get(start, 0) for start in timeline.starts}
