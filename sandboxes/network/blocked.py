"""The connections that a sandbox's network policy has blocked."""

from typing import Any

from sandboxes.hosts.client import call_host
from sandboxes.hosts.readings import with_time
from sandboxes.models import Sandbox


def blocked_connections_of(sandbox: Sandbox) -> list[dict[str, Any]]:
    with call_host(sandbox.host) as host:
        return [with_time(entry) for entry in host.blocked_connections(sandbox.id)]
