"""Decides which network policy applies to a sandbox."""

from ipaddress import IPv4Network

from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.models import Sandbox, WorkspacePolicy


def policy_of(sandbox: Sandbox, workspace_policy: WorkspacePolicy | None = None) -> NetworkPolicy:
    workspace_policy = workspace_policy or sandbox.workspace.policy
    default = NetworkPolicy.model_validate(workspace_policy.network)
    if sandbox.network is None:
        return default

    own = NetworkPolicy.model_validate(sandbox.network)
    return default if workspace_policy.network_enforced and not is_within(own, default) else own


def is_within(inner: NetworkPolicy, outer: NetworkPolicy) -> bool:
    if inner.mode == "none" or outer.mode == "open":
        return True
    return inner.mode == "allow" and all(_is_covered(entry, outer) for entry in inner.allow)


def _is_covered(entry: str, policy: NetworkPolicy) -> bool:
    if "/" in entry:
        return any(IPv4Network(entry).subnet_of(IPv4Network(outer)) for outer in policy.ranges)
    return policy.allows(entry)
