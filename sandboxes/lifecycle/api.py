"""The routes that list, start, pause, stop and delete sandboxes."""

from typing import Annotated

from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictFloat

from common.paging import DEFAULT_LIMIT
from sandboxes.access import find_sandbox, listed_sandboxes
from sandboxes.developers.limits import limits_of, within_limits
from sandboxes.hosts.placement import list_size_availability
from sandboxes.lifecycle import actions
from sandboxes.lifecycle.listing import DEFAULT_SORT, SORTS, matching, sorted_page
from sandboxes.models import GONE, IN_TRANSITION, Sandbox, State
from sandboxes.schemas import SandboxSchema, SizeSchema
from workspaces.auth.actors import Actor
from workspaces.web.api import ApiRequest, Body, Limit

router = Router(tags=["Sandboxes"])

_DONE_OR_ACCEPTED = {200: SandboxSchema, 202: SandboxSchema}


class Start(Body):
    wait_for_drives: StrictFloat | str | None = Field(
        None,
        description="How long to queue for a drive in use. A queued sandbox is returned at once, as `starting`.",
    )


class SandboxList(BaseModel):
    sandboxes: list[SandboxSchema]
    sizes: list[SizeSchema]
    next_cursor: str | None


@router.get("/sandboxes", response=SandboxList, summary="List sandboxes, and the available sizes")
def list_sandboxes(
    request: ApiRequest,
    state: State | None = None,
    all: bool = False,
    label: Annotated[
        list[str] | None, Query(description="Like `team=web`. Repeat it to ask for several.")
    ] = None,
    person: Annotated[str | None, Query(description="The address of their creator.")] = None,
    mine: bool = False,
    sort: Annotated[
        str, Query(description=f"One of {', '.join(SORTS)}. A minus reverses it.")
    ] = DEFAULT_SORT,
    cursor: str | None = None,
    limit: Limit = DEFAULT_LIMIT,
) -> SandboxList:
    """Deleted and expired sandboxes are left out, unless `all` or `state` asks for them."""
    actor = request.auth
    sandboxes = listed_sandboxes(actor).filter(matching(actor, labels=label or [], person=person, mine=mine))
    if state:
        sandboxes = sandboxes.filter(state=state)
    elif not all:
        sandboxes = sandboxes.exclude(state__in=GONE)

    page = sorted_page(
        actor, sandboxes.prefetch_related("mounts__drive", "sharing__members", "secrets"), sort, cursor, limit
    )
    return SandboxList(
        sandboxes=[SandboxSchema.of(sandbox, actor) for sandbox in page.rows],
        sizes=[
            SizeSchema.of(availability, actor)
            for availability in within_limits(limits_of(actor), list_size_availability())
        ],
        next_cursor=page.next_cursor,
    )


@router.get("/sandboxes/{sandbox}", response=SandboxSchema, summary="Show a sandbox, by id or name")
def show(request: ApiRequest, sandbox: str) -> SandboxSchema:
    return SandboxSchema.of(find_sandbox(request.auth, sandbox), request.auth)


@router.post(
    "/sandboxes/{sandbox}/start", response=SandboxSchema, summary="Start a sandbox, and wait until it runs"
)
def start(request: ApiRequest, sandbox: str, payload: Start | None = None) -> SandboxSchema:
    actor = request.auth
    return SandboxSchema.of(
        actions.start_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox), **dict(payload or Start())),
        actor,
    )


@router.post(
    "/sandboxes/{sandbox}/pause", response=_DONE_OR_ACCEPTED, summary="Pause a sandbox, keeping its memory"
)
def pause(request: ApiRequest, sandbox: str) -> Status[SandboxSchema]:
    """If the host cannot be reached yet, the response is 202 and `pausing`. After an error, the sandbox still runs."""
    actor = request.auth
    return _done_or_accepted(actions.pause_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox)), actor)


@router.post(
    "/sandboxes/{sandbox}/resume",
    response=SandboxSchema,
    summary="Resume a paused sandbox, and wait until it runs",
)
def resume(request: ApiRequest, sandbox: str) -> SandboxSchema:
    """If its memory cannot be restored, the sandbox starts from its disk, and `memory_note` says why."""
    actor = request.auth
    return SandboxSchema.of(actions.resume_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox)), actor)


@router.post(
    "/sandboxes/{sandbox}/stop", response=_DONE_OR_ACCEPTED, summary="Stop a sandbox, keeping its files"
)
def stop(request: ApiRequest, sandbox: str) -> Status[SandboxSchema]:
    """If the host cannot be reached yet, the response is 202 and `stopping`. Charging has ended either way."""
    actor = request.auth
    return _done_or_accepted(actions.stop_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox)), actor)


@router.delete("/sandboxes/{sandbox}", response=_DONE_OR_ACCEPTED, summary="Delete a sandbox and its files")
def delete(request: ApiRequest, sandbox: str) -> Status[SandboxSchema]:
    """If the host cannot be reached yet, the response is 202 and `deleting`. Charging has ended either way."""
    actor = request.auth
    return _done_or_accepted(actions.delete_sandbox(actor=actor, sandbox=find_sandbox(actor, sandbox)), actor)


def _done_or_accepted(sandbox: Sandbox, actor: Actor) -> Status[SandboxSchema]:
    return Status(202 if sandbox.state in IN_TRANSITION else 200, SandboxSchema.of(sandbox, actor))
