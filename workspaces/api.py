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
