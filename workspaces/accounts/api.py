"""The routes about the caller: who they are, and their workspaces."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from ninja import Router
from pydantic import BaseModel, Field

from workspaces.accounts.workspaces import create_own_workspace
from workspaces.auth.actors import memberships_of
from workspaces.auth.roles import Ability
from workspaces.models import Role, Scope, SignInRule, Workspace
from workspaces.web.api import ACCOUNT, ANYWHERE, AccountRequest, ApiRequest, Body, IdempotencyKey
from workspaces.web.idempotency import creates

router = Router(tags=["Account"])


class WorkspaceSchema(BaseModel):
    id: UUID
    name: str
    role: Role
    sign_in_rule: SignInRule = SignInRule.ANY
    closed_at: datetime | None = None

    @classmethod
    def of(cls, workspace: Workspace, role: str) -> "WorkspaceSchema":
        names = cls.model_fields.keys() - {"role"}
        return cls(role=Role(role), **{name: getattr(workspace, name) for name in names})


class WorkspaceList(BaseModel):
    workspaces: list[WorkspaceSchema]


class NewWorkspace(Body):
    name: str


class Identity(BaseModel):
    email: str
    workspace: str
    role: Role
    operator: bool
    scope: Scope
    abilities: list[str] = Field(description="The abilities that both the role and the token allow.")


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
    return {"workspaces": [WorkspaceSchema.of(each.workspace, each.role) for each in memberships]}


@router.post(
    "/workspaces",
    response={201: WorkspaceSchema},
    auth=ANYWHERE,
    summary="Create a workspace",
)
@transaction.atomic
@creates
def create_workspace(request: ApiRequest, payload: NewWorkspace, key: IdempotencyKey = "") -> WorkspaceSchema:
    """A new workspace starts without credit."""
    actor = request.auth
    actor.require(Ability.MANAGE_ACCOUNT)
    workspace = create_own_workspace(name=payload.name, founder=actor.user, address=actor.address)
    return WorkspaceSchema.of(workspace, Role.OWNER)
