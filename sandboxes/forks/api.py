"""The route that forks a sandbox."""

from ninja import Router, Status
from pydantic import BaseModel, Field, StrictFloat, StrictInt

from hypervisor.protocol.messages import MAX_FORKS
from sandboxes.access import find_sandbox
from sandboxes.forks.actions import ForkRequest, fork_sandbox
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, Body, IdempotencyKey

router = Router(tags=["Sandboxes"])


class NewForks(Body):
    count: StrictInt = Field(1, description=f"From 1 to {MAX_FORKS}.")
    name: str | None = Field(
        None, description="Generated if omitted. Several forks get `-1`, `-2` and so on after it."
    )
    ttl: StrictFloat | str | None = Field(
        None, description="Each fork's lifetime. The default is the parent's."
    )


class ForkList(BaseModel):
    sandboxes: list[SandboxSchema]


@router.post(
    "/sandboxes/{sandbox}/fork",
    response={201: ForkList},
    summary="Copy a running or a paused sandbox with its memory, and wait until the copies run",
)
def fork(
    request: ApiRequest, sandbox: str, payload: NewForks | None = None, key: IdempotencyKey = ""
) -> Status[ForkList]:
    """Either all of the forks are made or, after an error, none."""
    actor, wanted = request.auth, ForkRequest(**dict(payload or NewForks()))
    forks = fork_sandbox(
        actor=actor, sandbox=find_sandbox(actor, sandbox), wanted=wanted, idempotency_key=key
    )
    return Status(201, ForkList(sandboxes=[SandboxSchema.of(each, actor) for each in forks]))
