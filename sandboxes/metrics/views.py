"""A sandbox's Metrics tab."""

import json
import time
from typing import Any

from django.http import HttpResponse

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.metrics.forms import SPAN_SECONDS, SpanForm
from sandboxes.metrics.samples import metrics_of
from sandboxes.models import Sandbox, State
from workspaces.web.forms import query_values
from workspaces.web.pages import PageRequest, render_page, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    span = query_values(request, SpanForm)["span"] or "15m"
    context: dict[str, Any] = {"sandbox": found, "tab": "metrics", "spans": list(SPAN_SECONDS), "span": span}
    try:
        if samples := metrics_of(found, SPAN_SECONDS[span]):
            context["current"] = _current_sample(found, samples)
            context["charts"] = _charts(found, samples, SPAN_SECONDS[span])
    except ApiError as error:
        context["error"] = error
    return render_page(request, "sandboxes/metrics/metrics.html", context)


def _current_sample(sandbox: Sandbox, samples: list[dict[str, Any]]) -> dict[str, Any] | None:
    """None if the last sample is from a run that has ended."""
    run = sandbox.live_run
    if sandbox.state == State.RUNNING and run and samples[-1]["at"] >= run.created_at:
        return samples[-1]
    return None


def _charts(sandbox: Sandbox, samples: list[dict[str, Any]], seconds: int) -> dict[str, str]:
    now = time.time()

    def chart(unit: str, limit: int | None, **fields: str) -> str:
        series = {label: [round(sample[field], 3) for sample in samples] for label, field in fields.items()}
        times = [round(sample["at"].timestamp()) for sample in samples]
        return json.dumps(
            {"unit": unit, "limit": limit, "from": now - seconds, "to": now, "times": times, "series": series}
        )

    return {
        "cpu": chart("cores", sandbox.size.vcpus, Used="cpu_cores"),
        "memory": chart("B", sandbox.size.memory_mib * 2**20, Used="memory_bytes"),
        "disk": chart("B", sandbox.disk.size_gib * 2**30, Used="disk_bytes"),
        "network": chart("B/s", None, In="received_bytes_per_second", Out="sent_bytes_per_second"),
    }
