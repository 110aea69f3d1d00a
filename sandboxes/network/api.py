"""The routes for a sandbox's network policy and its blocked connections."""

from datetime import datetime
from typing import Any, Literal

from ninja import Router
from pydantic import BaseModel, Field

from sandboxes.access import find_sandbox
from sandboxes.network.actions import set_network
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
