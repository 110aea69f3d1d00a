"""The routes for a sandbox's network policy and its blocked connections."""

from datetime import datetime
from typing import Any, Literal

from ninja import Router
from pydantic import BaseModel, Field

from sandboxes.access import find_sandbox
from sandboxes.network.actions import allow_more, set_network
from sandboxes.network.blocked import blocked_connections_of
from sandboxes.network.policies import parse_policy
from sandboxes.network.ready_lists import ready_lists
from sandboxes.schemas import SandboxSchema
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Network"])


class NewNetwork(Body):
    mode: str | None = Field(
        None, description="`open`, `none`, `allow`, or `default` to follow the workspace."
    )
    allow: list[str] = Field([], description="Host names, IPv4 ranges, and ready lists like `@pip`.")


class MoreAllowed(Body):
    allow: list[str] = Field(description="As for a new policy, or the destinations of blocked connections.")


class ReadyLists(BaseModel):
    lists: dict[str, list[str]]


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


@router.post("/sandboxes/{sandbox}/network/allow", response=SandboxSchema, summary="Let a sandbox reach more")
def add_to_network(request: ApiRequest, sandbox: str, payload: MoreAllowed) -> SandboxSchema:
    actor, found = request.auth, find_sandbox(request.auth, sandbox)
    return SandboxSchema.of(allow_more(actor=actor, sandbox=found, entries=payload.allow), actor)


@router.get("/allow-lists", response=ReadyLists, summary="List the ready allow-lists")
def list_ready_lists(request: ApiRequest) -> ReadyLists:
    request.auth.require(Ability.SEE_SANDBOXES)
    return ReadyLists(lists=ready_lists())


@router.get(
    "/sandboxes/{sandbox}/refusals",
    response=BlockedConnectionList,
    summary="List a sandbox's blocked connections",
)
def list_blocked_connections(request: ApiRequest, sandbox: str) -> Any:
    return {"refusals": blocked_connections_of(find_sandbox(request.auth, sandbox))}
