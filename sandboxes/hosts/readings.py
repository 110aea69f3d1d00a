"""What a host has seen of a sandbox from outside. Hosts tell how long ago, and this gives each reading its time."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from hypervisor.protocol.messages import RefusedDestination, Sample
from sandboxes.hosts.client import calling
from sandboxes.models import Sandbox


def refused_destinations(sandbox: Sandbox) -> list[dict[str, Any]]:
    with calling(sandbox.host) as host:
        return [_dated(entry) for entry in host.refused_destinations(sandbox.id)]


def metrics_of(sandbox: Sandbox, seconds: int) -> list[dict[str, Any]]:
    with calling(sandbox.host) as host:
        return [_dated(sample) for sample in host.metrics(sandbox.id, seconds=seconds)]


def _dated(reading: RefusedDestination | Sample) -> dict[str, Any]:
    return {**reading.model_dump(), "at": timezone.now() - timedelta(seconds=reading.seconds_ago)}
