"""The routes about the caller: who they are, their workspaces and their SSH keys."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from ninja import Router, Schema
from pydantic import BaseModel, Field

from workspaces.accounts.workspaces import create_own_workspace
from workspaces.auth.actors import memberships_of
from workspaces.auth.roles import Ability, Role, Scope
from workspaces.ssh_keys.actions import add_key, remove_key, visible_keys
from workspaces.web.api import ACCOUNT, ANYWHERE, AccountRequest, ApiRequest, Body, IdempotencyKey
from workspaces.web.idempotency import creates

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
    expires_at: datetime | None = Field(description="That of the token which added it.")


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


@router.get("/workspaces", response=WorkspaceList, auth=ACCOUNT, summary="List your workspaces")
def list_workspaces(request: AccountRequest) -> Any:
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
@transaction.atomic
@creates
def create_workspace(
    request: ApiRequest, payload: NewWorkspace, key: IdempotencyKey = ""
) -> WorkspaceDocument:
    """It starts without credit."""
    actor = request.auth
    actor.require(Ability.MANAGE_ACCOUNT)
    workspace = create_own_workspace(name=payload.name, founder=actor.user, address=actor.address)
    return WorkspaceDocument(id=workspace.id, name=workspace.name, role=Role.OWNER)


@router.get("/ssh-keys", response=KeyList, auth=ACCOUNT, summary="List your SSH keys")
def list_keys(request: AccountRequest) -> Any:
    return {"ssh_keys": list(visible_keys(request.auth))}


@router.post("/ssh-keys", response=KeyDocument, auth=ACCOUNT, summary="Add a public key")
def create_key(request: AccountRequest, payload: NewKey) -> Any:
    """It expires with the token that adds it, and is removed when that is revoked."""
    return add_key(actor=request.auth, text=payload.public_key)


@router.delete("/ssh-keys/{key}", response=KeyDocument, auth=ACCOUNT, summary="Remove a key")
def delete_key(request: AccountRequest, key: UUID) -> Any:
    return remove_key(actor=request.auth, key_id=key)
