"""The routes for a sandbox's network policy, its blocked connections, and the workspace policy."""

from datetime import datetime
from typing import Any, Literal

from ninja import Router, Status
from pydantic import BaseModel, Field

from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import find_sandbox, workspace_policy_of
from sandboxes.network.actions import set_default_network, set_network
from sandboxes.network.blocked import blocked_connections_of
from sandboxes.network.policies import parse_policy
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Network"])


class NewNetwork(Body):
    mode: str | None = Field(
        None, description="`open`, `none`, `allow`, or `default` to follow the workspace."
    )
    allow: list[str] = []


class NewDefaultNetwork(NewNetwork):
    enforced: bool = False


class WorkspacePolicySchema(BaseModel):
    network: NetworkPolicy
    network_enforced: bool
    max_running_sandboxes: int
    max_concurrent_commands: int


class BlockedConnectionSchema(BaseModel):
    destination: str
    reason: Literal["policy", "internal"]
    count: int
    at: datetime


class BlockedConnectionList(BaseModel):
    refusals: list[BlockedConnectionSchema]


@router.put(
    "/sandboxes/{sandbox}/network", response=SandboxSchema, summary="Change a sandbox's network policy"
)
def change_network(request: ApiRequest, sandbox: str, payload: NewNetwork) -> SandboxSchema:
    actor, found = request.auth, find_sandbox(request.auth, sandbox)
    return SandboxSchema.of(
        set_network(actor=actor, sandbox=found, policy=parse_policy(payload.mode, payload.allow)), actor
    )


@router.get(
    "/sandboxes/{sandbox}/refusals",
    response=BlockedConnectionList,
    summary="List a sandbox's blocked connections",
)
def list_blocked_connections(request: ApiRequest, sandbox: str) -> Any:
    return {"refusals": blocked_connections_of(find_sandbox(request.auth, sandbox))}


@router.get(
    "/workspace/rules",
    response=WorkspacePolicySchema,
    summary="Show the workspace's limits and network default",
)
def show_workspace_policy(request: ApiRequest) -> WorkspacePolicySchema:
    workspace_policy = workspace_policy_of(request.auth)
    return WorkspacePolicySchema(
        network=NetworkPolicy.model_validate(workspace_policy.network),
        network_enforced=workspace_policy.network_enforced,
        max_running_sandboxes=workspace_policy.running_limit,
        max_concurrent_commands=workspace_policy.command_limit,
    )


@router.put(
    "/workspace/network",
    response={200: WorkspacePolicySchema, 202: WorkspacePolicySchema},
    summary="Change the workspace's network default",
)
def change_default_network(request: ApiRequest, payload: NewDefaultNetwork) -> Status[WorkspacePolicySchema]:
    """The response is 202 if a host did not answer. That host's sandboxes get the new default once it answers."""
    policy = parse_policy(payload.mode, payload.allow) or NetworkPolicy()
    has_reached_all = set_default_network(actor=request.auth, policy=policy, enforced=payload.enforced)
    return Status(200 if has_reached_all else 202, show_workspace_policy(request))
