"""What a host has seen of a sandbox from outside. Hosts tell how long ago, and this gives each reading its time."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from hypervisor.protocol.messages import BlockedConnection, Sample


def with_time(reading: BlockedConnection | Sample) -> dict[str, Any]:
    return {**reading.model_dump(), "at": timezone.now() - timedelta(seconds=reading.seconds_ago)}
