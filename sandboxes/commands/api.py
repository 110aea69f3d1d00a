"""The routes for commands. Live output and input go over the WebSocket in `sockets`."""

from typing import Annotated

from django.http import StreamingHttpResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictFloat, StrictInt

from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.access import find_sandbox
from sandboxes.commands.access import find_command, listed_commands
from sandboxes.commands.actions import Invocation, run_command, signal_command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import Streams, download_output
from sandboxes.commands.schemas import CommandSchema
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit

router = Router(tags=["Commands"])

MAX_WAIT_SECONDS = 50


class NewCommand(Body):
    command: str | list[str] = Field(description="A shell line, or an exact argv.")
    cwd: str = "/workspace"
    user: str = "root"
    env: dict[str, str] = {}
    timeout: StrictFloat | str | None = Field(None, description="Seconds, or a duration like `90s`.")


class Signal(Body):
    signal: StrictInt | str = "KILL"


class CommandList(BaseModel):
    commands: list[CommandSchema]
    next_cursor: str | None


@router.get("/sandboxes/{sandbox}/commands", response=CommandList, summary="List commands, newest first")
def list_commands(
    request: ApiRequest, sandbox: str, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> CommandList:
    page = page_of(listed_commands(find_sandbox(request.auth, sandbox)), cursor, limit)
    return CommandList(
        commands=[CommandSchema.of(command) for command in page.rows], next_cursor=page.next_cursor
    )


@router.post(
    "/sandboxes/{sandbox}/commands", response={201: CommandSchema}, summary="Start a detached command"
)
def run(
    request: ApiRequest, sandbox: str, payload: NewCommand, key: IdempotencyKey = ""
) -> Status[CommandSchema]:
    actor, invocation = request.auth, Invocation(**dict(payload))
    command = run_command(
        actor=actor, sandbox=find_sandbox(actor, sandbox), invocation=invocation, idempotency_key=key
    )
    return Status(201, CommandSchema.of(command))


@router.get("/sandboxes/{sandbox}/commands/{command}", response=CommandSchema, summary="Show a command")
def show_command(
    request: ApiRequest,
    sandbox: str,
    command: str,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
) -> CommandSchema:
    """`command` is an id, or `last`. With `wait`, the response waits up to that many seconds for the command to end."""
    found = find_command(find_sandbox(request.auth, sandbox), command)
    return CommandSchema.of(refresh_command(found, wait_seconds=wait))


@router.post(
    "/sandboxes/{sandbox}/commands/{command}/kill", response=CommandSchema, summary="Signal a command"
)
def kill(request: ApiRequest, sandbox: str, command: str, payload: Signal | None = None) -> CommandSchema:
    """`KILL`, the default, also ends all of the command's descendants."""
    found = find_command(find_sandbox(request.auth, sandbox), command, request.auth)
    return CommandSchema.of(
        signal_command(actor=request.auth, command=found, name=(payload or Signal()).signal)
    )


@router.get("/sandboxes/{sandbox}/commands/{command}/output", summary="Download a command's output so far")
def output(
    request: ApiRequest, sandbox: str, command: str, stream: Streams = "both"
) -> StreamingHttpResponse:
    return download_output(find_command(find_sandbox(request.auth, sandbox), command), stream)
