"""The routes for network policies: a sandbox's own, what that has refused, and the workspace's rules."""

from datetime import datetime
from typing import Any, Literal

from ninja import Router, Status
from pydantic import BaseModel, Field

from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import find_sandbox, rules_of
from sandboxes.network.actions import set_default_network, set_network
from sandboxes.network.blocked import refused_destinations
from sandboxes.network.policies import parse_policy
from sandboxes.schemas import SandboxDocument
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Network"])


class NewNetwork(Body):
    mode: str | None = Field(
        None, description="`open`, `none`, `allow`, or `default` to follow the workspace."
    )
    allow: list[str] = []


class NewDefaultNetwork(NewNetwork):
    enforced: bool = False


class RulesDocument(BaseModel):
    network: NetworkPolicy
    network_enforced: bool
    max_running_sandboxes: int
    max_concurrent_commands: int


class RefusedDestinationDocument(BaseModel):
    destination: str
    reason: Literal["policy", "internal"]
    count: int
    at: datetime


class RefusedDestinationList(BaseModel):
    refusals: list[RefusedDestinationDocument]


@router.put("/sandboxes/{sandbox}/network", response=SandboxDocument, summary="Change its network policy")
def change_network(request: ApiRequest, sandbox: str, payload: NewNetwork) -> SandboxDocument:
    actor, found = request.auth, find_sandbox(request.auth, sandbox)
    return SandboxDocument.of(
        set_network(actor=actor, sandbox=found, policy=parse_policy(payload.mode, payload.allow)), actor
    )


@router.get(
    "/sandboxes/{sandbox}/refusals",
    response=RefusedDestinationList,
    summary="List the destinations it was refused",
)
def list_refusals(request: ApiRequest, sandbox: str) -> Any:
    return {"refusals": refused_destinations(find_sandbox(request.auth, sandbox))}


@router.get(
    "/workspace/rules", response=RulesDocument, summary="Show the workspace's limits and network default"
)
def show_rules(request: ApiRequest) -> RulesDocument:
    rules = rules_of(request.auth)
    return RulesDocument(
        network=NetworkPolicy.model_validate(rules.network),
        network_enforced=rules.network_enforced,
        max_running_sandboxes=rules.running_limit,
        max_concurrent_commands=rules.command_limit,
    )


@router.put(
    "/workspace/network",
    response={200: RulesDocument, 202: RulesDocument},
    summary="Change the workspace's network default",
)
def change_default_network(request: ApiRequest, payload: NewDefaultNetwork) -> Status[RulesDocument]:
    """The answer is 202 if a host did not answer. Its sandboxes follow the default once it does."""
    policy = parse_policy(payload.mode, payload.allow) or NetworkPolicy()
    has_reached_all = set_default_network(actor=request.auth, policy=policy, enforced=payload.enforced)
    return Status(200 if has_reached_all else 202, show_rules(request))
