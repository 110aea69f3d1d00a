"""A sandbox's Metrics tab."""

import json
import time
from typing import Any

from django.http import HttpResponse

from common.errors import ApiError
from sandboxes.access import find_sandbox
from sandboxes.metrics.samples import metrics_of
from sandboxes.models import Sandbox
from workspaces.web.pages import PageRequest, render_page, workspace_page

_SPANS = {"15m": 900, "1h": 3600, "8h": 8 * 3600, "24h": 86400}


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    span = asked if (asked := request.GET.get("span", "")) in _SPANS else "15m"
    context: dict[str, Any] = {"sandbox": found, "tab": "metrics", "spans": list(_SPANS), "span": span}
    try:
        if samples := metrics_of(found, _SPANS[span]):
            context |= {"latest": samples[-1], "charts": _charts(found, samples, _SPANS[span])}
    except ApiError as error:
        context["error"] = error
    return render_page(request, "sandboxes/metrics/metrics.html", context)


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
