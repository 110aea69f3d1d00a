"""The route that creates a sandbox. It shares its path with the list, so it must be on the same router."""

from ninja import Status
from pydantic import Field, StrictFloat, StrictInt

from sandboxes.create.actions import CreateRequest, create_sandbox
from sandboxes.lifecycle.api import Start, router
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, IdempotencyKey


class NewSandbox(Start):
    name: str | None = Field(None, description="Made up if left out.")
    size: str | None = None
    disk_gib: StrictInt | str | None = None
    ttl: StrictFloat | str | None = Field(None, description="Seconds, or a duration like `1h30m`.")
    idle_stop: StrictFloat | str | None = Field(None, description="Stop it after this long without use.")
    env: dict[str, str] = Field({}, description="Set in every command. Stored encrypted, and never shown.")
    only: list[str] = Field([], description="Limits it to the members with these addresses.")
    start_on_connect: bool = False
    labels: dict[str, str] = Field({}, description="For cost allocation.")
    network: str | None = Field(None, description="`open` or `none`. Left out, it follows the workspace.")
    allow: list[str] = Field([], description="Host names, with wildcards, and IPv4 ranges.")
    mounts: dict[str, str] = Field({}, description="From a path to `DRIVE`, or to `DRIVE:snapshot`.")
    snapshot: str | None = Field(None, description="What to create it from.")
    region: str | None = None
    isolation: str | None = Field(None, description="`microvm`, `gvisor` or `emulated-microvm`.")
    persistent: bool = False
    repo: str | None = Field(None, description="A repository to clone into `/workspace`.")
    branch: str | None = Field(
        None, description="The one that it may push to. The default is `sandglass/NAME`."
    )
    push: bool = Field(True, description="False lets it only fetch.")


@router.post("/sandboxes", response={201: SandboxSchema}, summary="Create a sandbox, and wait until it runs")
def create(request: ApiRequest, payload: NewSandbox, key: IdempotencyKey = "") -> Status[SandboxSchema]:
    sandbox = create_sandbox(actor=request.auth, options=CreateRequest(**dict(payload)), idempotency_key=key)
    return Status(201, SandboxSchema.of(sandbox, request.auth))
