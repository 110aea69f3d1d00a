"""The connections that a sandbox's network policy has blocked."""

import re
from typing import Any, Literal

from common.errors import ApiError
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.hosts.client import call_host
from sandboxes.hosts.readings import with_time
from sandboxes.models import Sandbox, WorkspacePolicy
from sandboxes.network.policies import check_permitted, clean_host_name, widened


def blocked_connections_of(sandbox: Sandbox) -> list[dict[str, Any]]:
    with call_host(sandbox.host) as host:
        return [with_time(entry) for entry in host.blocked_connections(sandbox.id)]


def remedy_for(
    entry: dict[str, Any], policy: NetworkPolicy, workspace_policy: WorkspacePolicy
) -> Literal["allowed", "can_allow", None]:
    """A guest chooses the names that it looks up, so one that reads as a wildcard or as a list is not offered."""
    destination = entry["destination"]
    is_plain = re.fullmatch(r"[\d.]+:\d+", destination) or (
        "*" not in destination and clean_host_name(destination)
    )
    if entry["reason"] != "policy" or not is_plain:
        return None
    try:
        if (wider := widened(policy, [destination])) == policy:
            return "allowed"
        check_permitted(wider, workspace_policy)
    except ApiError:
        return None
    return "can_allow"
