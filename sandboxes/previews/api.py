"""The routes for a sandbox's ports and their previews."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from ninja import Router
from pydantic import BaseModel, Field, StrictFloat, StrictInt

from sandboxes.access import find_sandbox
from sandboxes.ports.listeners import listeners_of
from sandboxes.previews.access import find_grant, find_preview, require_may_change_sharing
from sandboxes.previews.actions import expose_port, revoke_grant, unexpose_port
from sandboxes.previews.listing import PortRow, row_of, rows_of
from workspaces.auth.roles import Ability
from workspaces.web.api import ApiRequest, Body, IdempotencyKey
from workspaces.web.idempotency import happens_once

router = Router(tags=["Previews"])


class ShareLinkSchema(BaseModel):
    id: UUID
    creator: str
    expires_at: datetime


class _Sharing(BaseModel):
    port: int
    public: bool
    public_until: datetime | None = Field(description="Null unless the preview is public only for a time.")
    links: list[ShareLinkSchema] = Field(
        description="The share links that still work, without their secrets."
    )
    keep_host: bool


class PreviewSchema(_Sharing):
    url: str = Field(description="The share link, if the request has made one. It is not shown again.")

    @classmethod
    def of(cls, row: PortRow, url: str = "") -> "PreviewSchema":
        assert row.preview
        return cls(**_sharing(row), url=url or row.preview.address.url)


class PortSchema(_Sharing):
    url: str | None = Field(description="Null unless the port is exposed.")
    listening: bool
    address: str | None = Field(description="The address that the server has bound.")
    program: str | None

    @classmethod
    def of(cls, row: PortRow) -> "PortSchema":
        return cls(
            **_sharing(row),
            url=row.preview.address.url if row.preview else None,
            listening=row.listener is not None,
            address=row.listener.address if row.listener else None,
            program=row.listener.program if row.listener else None,
        )


class PortList(BaseModel):
    ports: list[PortSchema]


class NewPreview(Body):
    """Exposing a port again changes only the fields that are given."""

    port: StrictInt
    public: bool | None = Field(None, description="Whether anyone may open it.")
    expires: StrictFloat | str | None = Field(
        None,
        description="With `public`, how long it is public, or `never`. Otherwise, how long a new share link lasts.",
    )
    keep_host: bool | None = Field(
        None, description="The server gets the preview's own `Host`, and not `localhost`."
    )


@router.get(
    "/sandboxes/{sandbox}/ports", response=PortList, summary="List the ports that listen or are exposed"
)
def list_ports(request: ApiRequest, sandbox: str) -> PortList:
    found = find_sandbox(request.auth, sandbox)
    return PortList(ports=list(map(PortSchema.of, rows_of(found, listeners_of(found)))))


@router.post(
    "/sandboxes/{sandbox}/previews", response=PreviewSchema, summary="Give a port a URL, or share it"
)
@transaction.atomic
@happens_once
def expose(request: ApiRequest, sandbox: str, payload: NewPreview, key: IdempotencyKey = "") -> PreviewSchema:
    preview, url = expose_port(
        actor=request.auth, sandbox=find_sandbox(request.auth, sandbox), **dict(payload)
    )
    return PreviewSchema.of(row_of(preview), url)


@router.delete("/sandboxes/{sandbox}/previews/{port}", response=PreviewSchema, summary="Remove a port's URL")
def unexpose(request: ApiRequest, sandbox: str, port: int) -> PreviewSchema:
    found = find_sandbox(request.auth, sandbox)
    request.auth.require(Ability.USE_SANDBOXES)
    unexpose_port(actor=request.auth, preview=(preview := find_preview(found, port)))
    return PreviewSchema.of(row_of(preview))


@router.delete(
    "/sandboxes/{sandbox}/previews/{port}/links/{link}", response=PreviewSchema, summary="Revoke a share link"
)
def revoke_link(request: ApiRequest, sandbox: str, port: int, link: str) -> PreviewSchema:
    found = find_sandbox(request.auth, sandbox)
    require_may_change_sharing(request.auth)
    revoke_grant(actor=request.auth, grant=find_grant(preview := find_preview(found, port), link))
    return PreviewSchema.of(row_of(preview))


def _sharing(row: PortRow) -> dict[str, Any]:
    return {
        "port": row.port,
        "public": row.public is not None,
        "public_until": row.public and row.public.expires_at,
        "links": [{"id": g.id, "creator": g.creator.email, "expires_at": g.expires_at} for g in row.links],
        "keep_host": bool(row.preview and row.preview.keeps_host),
    }
