"""The routes for registries."""

from datetime import datetime
from uuid import UUID

from ninja import Router, Status
from pydantic import BaseModel, Field

from sandboxes.registries.access import find_registry, visible_registries
from sandboxes.registries.actions import add_registry, remove_registry
from sandboxes.registries.models import Registry
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Images"])


class RegistrySchema(BaseModel):
    id: UUID
    host: str
    username: str
    plain_http: bool
    creator: str
    created_at: datetime

    @classmethod
    def of(cls, registry: Registry) -> "RegistrySchema":
        same = {name: getattr(registry, name) for name in ("id", "host", "username", "created_at")}
        return cls(**same, plain_http=registry.uses_plain_http, creator=registry.creator_email)


class RegistryList(BaseModel):
    registries: list[RegistrySchema]


class NewRegistry(Body):
    host: str = Field(
        description="Like `ghcr.io`. Begin with `http://` for an internal registry without TLS."
    )
    username: str = ""
    password: str = Field("", description="Stored encrypted, and never shown.")


@router.get("/registries", response=RegistryList, summary="List the registries that have a credential")
def list_registries(request: ApiRequest) -> RegistryList:
    return RegistryList(
        registries=list(map(RegistrySchema.of, visible_registries(request.auth).order_by("host")))
    )


@router.post("/registries", response={201: RegistrySchema}, summary="Store a registry's credential")
def create_registry(request: ApiRequest, payload: NewRegistry) -> Status[RegistrySchema]:
    """The credential is tested first. Adding a registry again replaces its credential."""
    return Status(201, RegistrySchema.of(add_registry(actor=request.auth, **dict(payload))))


@router.delete("/registries/{registry}", response=RegistrySchema, summary="Delete a registry's credential")
def delete_registry(request: ApiRequest, registry: str) -> RegistrySchema:
    remove_registry(actor=request.auth, registry=(found := find_registry(request.auth, registry)))
    return RegistrySchema.of(found)
