"""The route that changes a sandbox. It shares its path, and so its router, with the route that shows one."""

from pydantic import Field, StrictFloat, StrictInt

from sandboxes.access import find_sandbox
from sandboxes.lifecycle.api import router
from sandboxes.schemas import SandboxSchema
from sandboxes.updates.actions import Changes, update_sandbox
from workspaces.web.api import ApiRequest, Body


class SandboxChanges(Body):
    """An omitted field stays unchanged. So does an omitted key of a map, where null removes one."""

    name: str | None = None
    size: str | None = Field(None, description="From the next start.")
    disk_gib: StrictInt | str | None = Field(None, description="From the next start. A disk can only grow.")
    idle_stop: StrictFloat | str | None = Field(None, description="A duration, or `never`.")
    on_idle: str | None = Field(None, description="`stop` or `pause`.")
    on_start: str | None = Field(None, description="Empty text removes it.")
    on_expiry: str | None = Field(None, description="`delete` or `snapshot`.")
    labels: dict[str, str | None] = {}
    env: dict[str, str | None] = Field({}, description="For commands that begin from now on.")
    secrets: dict[str, bool] = Field({}, description="True attaches a secret, and false detaches it.")
    mounts: dict[str, str | None] = Field({}, description="From the next start.")


@router.patch("/sandboxes/{sandbox}", response=SandboxSchema, summary="Change a sandbox")
def update(request: ApiRequest, sandbox: str, payload: SandboxChanges) -> SandboxSchema:
    actor, changes = request.auth, Changes(**dict(payload))
    return SandboxSchema.of(
        update_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox), changes=changes), actor
    )
