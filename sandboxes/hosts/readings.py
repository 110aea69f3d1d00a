"""Adds times to a host's metrics and blocked connections. A host reports only how long ago each happened."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from hypervisor.protocol.messages import BlockedConnection, Sample


def with_time(reading: BlockedConnection | Sample) -> dict[str, Any]:
    return {**reading.model_dump(), "at": timezone.now() - timedelta(seconds=reading.seconds_ago)}
