"""The route that makes a sandbox persistent."""

from ninja import Router
from pydantic import Field, StrictFloat

from sandboxes.access import find_sandbox
from sandboxes.persistence.actions import make_persistent
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Sandboxes"])


class Lifetime(Body):
    ttl: StrictFloat | str | None = Field(
        None, description="Counted from the first start. The default is `30d`."
    )


@router.post("/sandboxes/{sandbox}/persist", response=SandboxSchema, summary="Make a sandbox persistent")
def persist(request: ApiRequest, sandbox: str, payload: Lifetime | None = None) -> SandboxSchema:
    actor, ttl = request.auth, payload.ttl if payload else None
    return SandboxSchema.of(
        make_persistent(actor=actor, sandbox=find_sandbox(actor, sandbox), ttl=ttl), actor
    )
