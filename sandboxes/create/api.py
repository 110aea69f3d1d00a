"""The route that creates a sandbox. It shares its path with the list route, so both must be on one router."""

from ninja import Status
from pydantic import Field, StrictFloat, StrictInt

from sandboxes.create.actions import CreateRequest, create_sandbox
from sandboxes.lifecycle.api import Start, router
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, IdempotencyKey


class NewSandbox(Start):
    name: str | None = Field(None, description="Generated if omitted.")
    size: str | None = None
    disk_gib: StrictInt | str | None = None
    ttl: StrictFloat | str | None = Field(None, description="Seconds, or a duration like `1h30m`.")
    idle_stop: StrictFloat | str | None = Field(
        None, description="Stop the sandbox after this long without use."
    )
    env: dict[str, str] = Field({}, description="Set in every command. Stored encrypted, and never shown.")
    only: list[str] = Field([], description="Restricts the sandbox to the members with these addresses.")
    start_on_connect: bool = False
    labels: dict[str, str] = Field({}, description="For cost allocation.")
    network: str | None = Field(
        None, description="`open` or `none`. If omitted, the workspace's default applies."
    )
    allow: list[str] = Field([], description="Host names, with wildcards, and IPv4 ranges.")
    mounts: dict[str, str] = Field({}, description="Maps each path to `DRIVE`, or to `DRIVE:snapshot`.")
    snapshot: str | None = Field(None, description="The snapshot to create the sandbox from.")
    region: str | None = None
    isolation: str | None = Field(None, description="`microvm`, `gvisor` or `emulated-microvm`.")
    persistent: bool = False
    repo: str | None = Field(None, description="A repository to clone into `/workspace`.")
    branch: str | None = Field(
        None, description="The only branch that the sandbox can push to. The default is `sandglass/NAME`."
    )
    push: bool = Field(True, description="If false, the sandbox can only fetch.")


@router.post("/sandboxes", response={201: SandboxSchema}, summary="Create a sandbox, and wait until it runs")
def create(request: ApiRequest, payload: NewSandbox, key: IdempotencyKey = "") -> Status[SandboxSchema]:
    sandbox = create_sandbox(actor=request.auth, options=CreateRequest(**dict(payload)), idempotency_key=key)
    return Status(201, SandboxSchema.of(sandbox, request.auth))
