"""Fetches a sandbox's metrics from its host."""

from typing import Any

from sandboxes.hosts.client import call_host
from sandboxes.hosts.readings import with_time
from sandboxes.models import Sandbox


def metrics_of(sandbox: Sandbox, seconds: int) -> list[dict[str, Any]]:
    with call_host(sandbox.host) as host:
        return [with_time(sample) for sample in host.metrics(sandbox.id, seconds=seconds)]
