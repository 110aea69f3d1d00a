"""Who is calling the API, and the workspaces that they are in."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest
from ninja import Router, Schema
from ninja.security import HttpBearer
from pydantic import BaseModel, ConfigDict

from workspaces.actors import Actor, find_actor
from workspaces.credentials import authenticate
from workspaces.roles import Role
from workspaces.ssh_keys import add_key, remove_key

router = Router(tags=["Account"])


class ApiRequest(HttpRequest):
    auth: Actor


class TokenAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> Actor:
        return self.authenticate(request, request.headers.get("Authorization", ""))

    def authenticate(self, request: HttpRequest, token: str) -> Actor:
        found = authenticate(token)
        workspace = request.headers.get("Sandglass-Workspace")
        return find_actor(found.user, workspace, token=found, address=request.META.get("REMOTE_ADDR"))


class Body(BaseModel):
    """A misspelt field is refused, and never silently ignored."""

    model_config = ConfigDict(extra="forbid")


class WorkspaceDocument(Schema):
    id: UUID
    name: str
    role: Role


class WorkspaceList(Schema):
    workspaces: list[WorkspaceDocument]


class Identity(Schema):
    email: str
    workspace: str
    role: Role
    operator: bool


class KeyDocument(Schema):
    id: UUID
    name: str
    fingerprint: str


class KeyList(Schema):
    ssh_keys: list[KeyDocument]


class NewKey(Body):
    public_key: str


@router.get("/me", response=Identity, summary="Show who the token belongs to")
def show_me(request: ApiRequest) -> Any:
    actor = request.auth
    return {
        "email": actor.user.email,
        "workspace": actor.workspace.name,
        "role": actor.role,
        "operator": actor.user.is_staff,
    }


@router.get("/workspaces", response=WorkspaceList, summary="List your workspaces")
def list_workspaces(request: ApiRequest) -> Any:
    memberships = request.auth.user.memberships.select_related("workspace").order_by("created_at")
    return {
        "workspaces": [{"id": m.workspace.id, "name": m.workspace.name, "role": m.role} for m in memberships]
    }


@router.get("/ssh-keys", response=KeyList, summary="List your SSH keys")
def list_keys(request: ApiRequest) -> Any:
    return {"ssh_keys": list(request.auth.user.ssh_keys.order_by("created_at"))}


@router.post("/ssh-keys", response=KeyDocument, summary="Add a public key")
def create_key(request: ApiRequest, payload: NewKey) -> Any:
    return add_key(actor=request.auth, text=payload.public_key)


@router.delete("/ssh-keys/{key}", response=KeyDocument, summary="Remove a key")
def delete_key(request: ApiRequest, key: UUID) -> Any:
    return remove_key(actor=request.auth, key_id=key)
