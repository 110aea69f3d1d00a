"""The routes for network policies, and for what a host has seen of a sandbox from outside."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from django.utils import timezone
from ninja import Query, Router
from pydantic import BaseModel, Field

from hypervisor.api.messages import NetworkPolicy
from sandboxes.access import find_sandbox, rules_of
from sandboxes.actions.network import set_default_network, set_network
from sandboxes.api.documents import SandboxDocument
from sandboxes.hosts.calls import calling
from sandboxes.network import parse_policy
from workspaces.api.base import ApiRequest, Body

router = Router(tags=["Network and metrics"])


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


class RefusalDocument(BaseModel):
    destination: str
    reason: Literal["policy", "internal"]
    count: int
    at: datetime


class RefusalList(BaseModel):
    refusals: list[RefusalDocument]


class SampleDocument(BaseModel):
    at: datetime
    cpu_cores: float
    memory_bytes: float
    disk_bytes: float
    received_bytes_per_second: float
    sent_bytes_per_second: float


class SampleList(BaseModel):
    samples: list[SampleDocument]


@router.put("/sandboxes/{sandbox}/network", response=SandboxDocument, summary="Change its network policy")
def change_network(request: ApiRequest, sandbox: str, payload: NewNetwork) -> SandboxDocument:
    actor, found = request.auth, find_sandbox(request.auth, sandbox)
    return SandboxDocument.of(
        set_network(actor=actor, sandbox=found, policy=parse_policy(payload.mode, payload.allow)), actor
    )


@router.get(
    "/sandboxes/{sandbox}/refusals", response=RefusalList, summary="List the destinations it was refused"
)
def list_refusals(request: ApiRequest, sandbox: str) -> Any:
    found = find_sandbox(request.auth, sandbox)
    with calling(found.host) as host:
        return {"refusals": [_dated(entry) for entry in host.refused_destinations(found.id)]}


@router.get("/sandboxes/{sandbox}/metrics", response=SampleList, summary="Show its use of its host")
def list_metrics(
    request: ApiRequest, sandbox: str, seconds: Annotated[int, Query(ge=1, le=86400)] = 900
) -> Any:
    found = find_sandbox(request.auth, sandbox)
    with calling(found.host) as host:
        return {"samples": [_dated(sample) for sample in host.metrics(found.id, seconds=seconds)]}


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


@router.put("/workspace/network", response=RulesDocument, summary="Change the workspace's network default")
def change_default_network(request: ApiRequest, payload: NewDefaultNetwork) -> RulesDocument:
    policy = parse_policy(payload.mode, payload.allow) or NetworkPolicy()
    set_default_network(actor=request.auth, policy=policy, enforced=payload.enforced)
    return show_rules(request)


def _dated(entry: Any) -> dict[str, Any]:
    return {**entry.model_dump(), "at": timezone.now() - timedelta(seconds=entry.seconds_ago)}
