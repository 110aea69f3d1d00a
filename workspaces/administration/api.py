"""The routes that rename a workspace, set its sign-in rule, and close it."""

from ninja import Router
from pydantic import Field

from workspaces.accounts.api import WorkspaceSchema
from workspaces.administration import actions
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Account"])


class WorkspaceChanges(Body):
    """An omitted field stays unchanged."""

    name: str | None = Field(None, description="The former name goes on working.")
    sign_in_rule: str | None = Field(None, description="`any`, `two-factor` or `single-sign-on`.")


class Closing(Body):
    name: str = Field(description="The workspace's name, to confirm which one is meant.")


@router.patch("/workspace", response=WorkspaceSchema, summary="Rename the workspace, or set its sign-in rule")
def change_workspace(request: ApiRequest, payload: WorkspaceChanges) -> WorkspaceSchema:
    return WorkspaceSchema.of(
        actions.change_workspace(actor=request.auth, **dict(payload)), request.auth.role
    )


@router.post("/workspace/close", response=WorkspaceSchema, summary="Close the workspace, keeping its ledger")
def close_workspace(request: ApiRequest, payload: Closing) -> WorkspaceSchema:
    """It must have no sandbox, drive or snapshot left. Closing cannot be undone."""
    return WorkspaceSchema.of(
        actions.close_workspace(actor=request.auth, name=payload.name), request.auth.role
    )
