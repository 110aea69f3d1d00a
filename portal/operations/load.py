"""One host's page: its load over time, its warm pool, and how long its starts take."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Aggregate, Count, F, FloatField, Max, Q, QuerySet, Sum
from django.db.models.functions import Cast, Extract
from django.http import HttpResponse

from common.charts import Bar, Chart, Series
from common.errors import ApiError, quoted
from common.names import is_name
from common.timelines import SpanForm, Timeline
from portal.operations.access import OperatorRequest, operator_page
from sandboxes.fleet.models import HostLoad
from sandboxes.models import Host, Run, Size
from workspaces.web.forms import valid_query
from workspaces.web.pages import render_page


class WarmSize(NamedTuple):
    name: str
    ready: int
    wanted: int


class _Percentile(Aggregate):
    """Of the seconds from a start's request until its sandbox ran."""

    function = "percentile_cont"
    template = "%(function)s(%(share)s) WITHIN GROUP (ORDER BY %(expressions)s)"

    def __init__(self, share: float, **options: Any) -> None:
        seconds = Cast(Extract(F("started_at") - F("created_at"), "epoch"), FloatField())
        super().__init__(seconds, share=share, output_field=FloatField(), **options)


@operator_page
def show(request: OperatorRequest, host: str) -> HttpResponse:
    if not (found := is_name(host) and Host.objects.filter(name=host).first()):
        raise ApiError("not_found", f"There is no host {quoted(host)}.")
    timeline = valid_query(request, SpanForm).timeline()
    starts = found.runs.filter(created_at__gte=timeline.starts[0], started_at__isnull=False)
    context = {
        "tab": "hosts",
        "host": found,
        "timeline": timeline,
        "charts": [*_load_charts(found, timeline), _latency_chart(starts, timeline)],
        "warm_sizes": warm_sizes(found),
        "starts": starts.aggregate(
            count=Count("pk"),
            warm=Count("pk", filter=Q(from_warm_pool=True)),
            median=_Percentile(0.5),
            slowest=_Percentile(0.95),
            median_warm=_Percentile(0.5, filter=Q(from_warm_pool=True)),
            median_cold=_Percentile(0.5, filter=Q(from_warm_pool=False)),
        ),
    }
    return render_page(request, "operations/host.html", context)


def warm_sizes(host: Host) -> list[WarmSize]:
    ready = {(vcpus, memory): count for vcpus, memory, count in host.warm_pool.get("ready", [])}
    return [
        WarmSize(Size.name_for(vcpus, memory // 1024), ready.get((vcpus, memory), 0), wanted)
        for vcpus, memory, wanted in host.warm_pool.get("wanted", [])
    ]


def _load_charts(host: Host, timeline: Timeline) -> list[Chart]:
    loads = HostLoad.objects.filter(host=host, at__gte=timeline.starts[0])
    rows = loads.values(step=timeline.step_of("at")).annotate(
        cores=Sum("cpu_cores") / Sum("reports"),
        memory=Sum("memory_bytes") / Sum("reports") / 2**30,
        runs=Max("most_runs"),
    )
    steps = {row["step"]: row for row in rows}

    def chart(caption: str, name: str, pattern: str, **axis: float) -> Chart:
        bars = _bars(timeline, {start: [row[name]] for start, row in steps.items()}, 1)
        return Chart(caption, [Series(caption)], bars, lambda value: pattern.format(round(value, 2)), **axis)

    return [
        chart(
            f"Cores that sandboxes used on average, of {host.cores}",
            "cores",
            "{:g}",
            reach=host.cores,
            least_step=0.5,
        ),
        chart(
            f"Memory that sandboxes used on average, of {host.memory_mib / 1024:.0f} GiB",
            "memory",
            "{:g} GiB",
            reach=host.memory_mib / 1024,
        ),
        chart("The most sandboxes running at once", "runs", "{:,.0f}"),
    ]


def _latency_chart(starts: QuerySet[Run], timeline: Timeline) -> Chart:
    rows = starts.values(step=timeline.step_of("created_at")).annotate(
        half=_Percentile(0.5), most=_Percentile(0.95)
    )
    values = {row["step"]: [row["half"], row["most"] - row["half"]] for row in rows}
    return Chart(
        "Seconds from a start's request until it ran",
        [Series("The median"), Series("From there to the 95th percentile", is_remainder=True)],
        _bars(timeline, values, 2),
        lambda seconds: f"{round(seconds, 3):g} s",
        least_step=0.05,
    )


def _bars(timeline: Timeline, values: dict[datetime, list[float]], width: int) -> list[Bar]:
    return [Bar(*timeline.names(start), values.get(start, [0] * width)) for start in timeline.starts]
