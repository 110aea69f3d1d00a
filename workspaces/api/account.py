"""The routes about the caller: who they are, their workspaces and their SSH keys."""

from typing import Any
from uuid import UUID

from ninja import Router, Schema
from pydantic import BaseModel, Field

from workspaces.actors import memberships_of
from workspaces.api.base import ANYWHERE, ApiRequest, Body, IdempotencyKey
from workspaces.api.idempotency import creates
from workspaces.credentials.ssh_keys import add_key, remove_key, visible_keys
from workspaces.people.workspaces import create_own_workspace
from workspaces.roles import Ability, Role, Scope

router = Router(tags=["Account"])


class WorkspaceDocument(BaseModel):
    id: UUID
    name: str
    role: Role


class WorkspaceList(BaseModel):
    workspaces: list[WorkspaceDocument]


class NewWorkspace(Body):
    name: str


class Identity(BaseModel):
    email: str
    workspace: str
    role: Role
    operator: bool
    scope: Scope
    abilities: list[str] = Field(description="What both the role and the token allow.")


class KeyDocument(Schema):
    id: UUID
    name: str
    fingerprint: str


class KeyList(Schema):
    ssh_keys: list[KeyDocument]


class NewKey(Body):
    public_key: str


@router.get("/me", response=Identity, summary="Show who the token belongs to")
def show_me(request: ApiRequest) -> Identity:
    actor = request.auth
    assert actor.token
    return Identity(
        email=actor.user.email,
        workspace=actor.workspace.name,
        role=Role(actor.role),
        operator=actor.user.is_staff,
        scope=Scope(actor.token.scope),
        abilities=[ability.name.lower() for ability in Ability if actor.can(ability)],
    )


@router.get("/workspaces", response=WorkspaceList, auth=ANYWHERE, summary="List your workspaces")
def list_workspaces(request: ApiRequest) -> Any:
    memberships = memberships_of(request.auth.user, request.auth.token)
    return {
        "workspaces": [{"id": m.workspace.id, "name": m.workspace.name, "role": m.role} for m in memberships]
    }


@router.post(
    "/workspaces",
    response={201: WorkspaceDocument},
    auth=ANYWHERE,
    summary="Create a workspace",
)
@creates
def create_workspace(
    request: ApiRequest, payload: NewWorkspace, key: IdempotencyKey = ""
) -> WorkspaceDocument:
    """It starts without credit."""
    actor = request.auth
    actor.require(Ability.MANAGE_ACCOUNT)
    workspace = create_own_workspace(name=payload.name, founder=actor.user, address=actor.address)
    return WorkspaceDocument(id=workspace.id, name=workspace.name, role=Role.OWNER)


@router.get("/ssh-keys", response=KeyList, summary="List your SSH keys")
def list_keys(request: ApiRequest) -> Any:
    return {"ssh_keys": list(visible_keys(request.auth))}


@router.post("/ssh-keys", response=KeyDocument, summary="Add a public key")
def create_key(request: ApiRequest, payload: NewKey) -> Any:
    return add_key(actor=request.auth, text=payload.public_key)


@router.delete("/ssh-keys/{key}", response=KeyDocument, summary="Remove a key")
def delete_key(request: ApiRequest, key: UUID) -> Any:
    return remove_key(actor=request.auth, key_id=key)
