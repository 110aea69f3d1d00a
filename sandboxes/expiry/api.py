"""The route that extends a sandbox's lifetime."""

from ninja import Router
from pydantic import Field, StrictFloat

from sandboxes.access import find_sandbox
from sandboxes.expiry.actions import extend_sandbox
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, Body, IdempotencyKey
from workspaces.web.idempotency import happens_once

router = Router(tags=["Sandboxes"])


class Extension(Body):
    by: StrictFloat | str = Field(description="Seconds, or a duration like `2h`.")


@router.post("/sandboxes/{sandbox}/extend", response=SandboxSchema, summary="Move a sandbox's expiry later")
@happens_once
def extend(request: ApiRequest, sandbox: str, payload: Extension, key: IdempotencyKey = "") -> SandboxSchema:
    """The whole lifetime, from the first start, stays within the workspace's longest."""
    actor = request.auth
    return SandboxSchema.of(
        extend_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox), by=payload.by), actor
    )
