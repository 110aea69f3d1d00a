"""The routes about who may use a sandbox."""

from typing import Literal

from ninja import Router
from pydantic import Field

from sandboxes.access import find_sandbox
from sandboxes.schemas import SandboxSchema
from sandboxes.sharing.actions import ask_to_start, set_access
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Access"])


class Access(Body):
    """An omitted field stays unchanged."""

    only: list[str] | Literal["everyone"] | None = Field(
        None,
        description="`everyone`, or the members who may use the sandbox. An empty list leaves only owners and admins.",
    )
    start_on_connect: bool | None = None


@router.put("/sandboxes/{sandbox}/access", response=SandboxSchema, summary="Choose who may use a sandbox")
def change_access(request: ApiRequest, sandbox: str, payload: Access) -> SandboxSchema:
    changed = set_access(actor=request.auth, sandbox=find_sandbox(request.auth, sandbox), **dict(payload))
    return SandboxSchema.of(changed, request.auth)


@router.post(
    "/sandboxes/{sandbox}/ask-to-start", response=SandboxSchema, summary="Ask the admins to start a sandbox"
)
def ask(request: ApiRequest, sandbox: str) -> SandboxSchema:
    return SandboxSchema.of(
        ask_to_start(actor=request.auth, sandbox=find_sandbox(request.auth, sandbox)), request.auth
    )
