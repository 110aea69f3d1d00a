"""The routes that list terminals and share them. A terminal itself is a stream on a socket."""

from datetime import datetime
from uuid import UUID

from ninja import Router
from pydantic import BaseModel, Field

from sandboxes.access import find_sandbox
from sandboxes.terminals import shares
from sandboxes.terminals.access import Origin, terminals_of
from sandboxes.terminals.models import TerminalShare
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Terminals"])


class TerminalSchema(BaseModel):
    id: UUID
    origin: Origin
    line: str
    opened_at: datetime


class TerminalList(BaseModel):
    terminals: list[TerminalSchema]


class ShareSchema(BaseModel):
    id: UUID
    sandbox: str
    terminal_id: UUID
    owner: str
    person: str
    may_type: bool

    @classmethod
    def of(cls, share: TerminalShare) -> "ShareSchema":
        names = {"sandbox": share.sandbox.name, "owner": share.owner.email, "person": share.colleague.email}
        return cls(id=share.id, terminal_id=share.terminal_id, may_type=share.may_type, **names)


class ShareList(BaseModel):
    shares: list[ShareSchema]


class NewShare(Body):
    person: str = Field(description="A colleague's address.")
    may_type: bool = False


@router.get("/sandboxes/{sandbox}/terminals", response=TerminalList, summary="List your open terminals")
def list_terminals(request: ApiRequest, sandbox: str) -> TerminalList:
    found = find_sandbox(request.auth, sandbox)
    request.auth.require(Ability.USE_SANDBOXES)
    running = [each for each in terminals_of(request.auth, found) if each.state == "running"]
    return TerminalList(terminals=[TerminalSchema(id=each.id, **each.owner) for each in running])


@router.put(
    "/sandboxes/{sandbox}/terminals/{terminal}/share",
    response=ShareSchema,
    summary="Show a terminal to a colleague",
)
def share_terminal(request: ApiRequest, sandbox: str, terminal: str, payload: NewShare) -> ShareSchema:
    """They also see its recent output."""
    actor, found = request.auth, find_sandbox(request.auth, sandbox)
    return ShareSchema.of(
        shares.share_terminal(actor=actor, sandbox=found, terminal=terminal, **dict(payload))
    )


@router.get("/terminal-shares", response=ShareList, summary="List the terminals that you share or are shown")
def list_shares(request: ApiRequest) -> ShareList:
    return ShareList(shares=[ShareSchema.of(share) for share in shares.visible_shares(request.auth)])


@router.delete("/terminal-shares/{share}", response=ShareSchema, summary="Stop sharing a terminal")
def end_share(request: ApiRequest, share: str) -> ShareSchema:
    return ShareSchema.of(shares.end_share(actor=request.auth, share=shares.find_share(request.auth, share)))
