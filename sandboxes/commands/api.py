"""The routes for commands. Live output and input go over the WebSocket in `sandboxes.streams`."""

from typing import Annotated, Any

from django.http import StreamingHttpResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field, StrictFloat

from common.errors import ApiError
from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.access import find_sandbox, find_sandbox_for_use
from sandboxes.commands.access import find_command
from sandboxes.commands.actions import add_input, resize_command, run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import refresh_command
from sandboxes.commands.output import Streams, capture, download_output
from sandboxes.commands.schemas import CommandSchema
from sandboxes.commands.streams import LogStream
from workspaces.web.api import BYTES_BODY, ApiRequest, Body, IdempotencyKey, Limit, authenticate_again

router = Router(tags=["Commands"])

MAX_WAIT_SECONDS = 50
MAX_SHOWN_BYTES = 2**20


class TerminalSize(Body):
    rows: int = Field(24, ge=1)
    columns: int = Field(80, ge=1)


class CommandOptions(Body):
    command: str | list[str] = Field(description="A shell line, or an exact argv.")
    cwd: str = Field("", description="The default is the sandbox's `workdir`.")
    user: str = Field("", description="The default is the sandbox's `user`.")
    env: dict[str, str] = {}
    timeout: StrictFloat | str | None = Field(None, description="Seconds, or a duration like `90s`.")
    stdin: bool = Field(False, description="Keeps the command's input open, so that you can send it input.")
    terminal: TerminalSize | None = Field(
        None, description="Runs the command on a terminal, which merges stderr into stdout."
    )

    def invocation(self, **options: Any) -> Invocation:
        given = {name: getattr(self, name) for name in CommandOptions.model_fields.keys() - {"terminal"}}
        size = (self.terminal.rows, self.terminal.columns) if self.terminal else None
        return Invocation(**given, terminal=size, **options)


class NewCommand(CommandOptions):
    input: str | None = Field(None, description="All of the command's input, as text.")
    wait: float | None = Field(
        None,
        ge=0,
        le=MAX_WAIT_SECONDS,
        description="Waits up to this many seconds for the command to end, and answers with its output.",
    )


class CommandWithOutput(CommandSchema):
    """The output is null if the request did not ask for it, or if the host has stopped answering.

    Bytes that are not UTF-8 become U+FFFD."""

    stdout: str | None = None
    stderr: str | None = None
    is_truncated: bool | None = Field(
        None, description="True if stdout or stderr is over 1 MiB, or if some output is no longer kept."
    )


class CommandList(BaseModel):
    commands: list[CommandSchema]
    next_cursor: str | None


@router.get("/sandboxes/{sandbox}/commands", response=CommandList, summary="List commands, newest first")
def list_commands(
    request: ApiRequest, sandbox: str, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> CommandList:
    page = page_of(find_sandbox(request.auth, sandbox).commands.all(), cursor, limit)
    return CommandList(
        commands=[CommandSchema.of(command) for command in page.rows], next_cursor=page.next_cursor
    )


@router.post(
    "/sandboxes/{sandbox}/commands",
    response={201: CommandWithOutput},
    summary="Start a command in the background, and optionally wait for its output",
)
def run(
    request: ApiRequest, sandbox: str, payload: NewCommand, key: IdempotencyKey = ""
) -> Status[CommandWithOutput]:
    actor, invocation = request.auth, payload.invocation(input=payload.input)
    command = run_command(
        actor=actor, sandbox=find_sandbox_for_use(actor, sandbox), invocation=invocation, idempotency_key=key
    )
    if payload.wait is not None:
        try:
            return Status(201, _describe_after_wait(request, command, payload.wait, with_output=True))
        except ApiError as error:
            # The command has started, so an error would only have the caller run it twice.
            if error.code not in ("host_unreachable", "host_error", "guest_error"):
                raise
    return Status(201, _describe(command, with_output=False))


@router.get("/sandboxes/{sandbox}/commands/{command}", response=CommandWithOutput, summary="Show a command")
def show_command(
    request: ApiRequest,
    sandbox: str,
    command: str,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
    output: bool = False,
) -> CommandWithOutput:
    """`command` is an id, or `last`. With `wait`, the response waits up to that many seconds for the command to end.

    With `output`, the response has the command's stdout and stderr so far.
    """
    return _describe_after_wait(request, _find(request, sandbox, command), wait, with_output=output)


@router.post(
    "/sandboxes/{sandbox}/commands/{command}/input",
    summary="Send input to a background command",
    openapi_extra=BYTES_BODY,
)
def send_input(
    request: ApiRequest, sandbox: str, command: str, end: bool = False, key: IdempotencyKey = ""
) -> dict[str, Any]:
    """The body is the input's bytes. The command must have been started with `stdin`, and `end` closes its input."""
    found = _find(request, sandbox, command)
    add_input(actor=request.auth, command=found, data=request.body, is_last=end, idempotency_key=key)
    return {}


@router.post("/sandboxes/{sandbox}/commands/{command}/resize", summary="Resize a command's terminal")
def resize(request: ApiRequest, sandbox: str, command: str, payload: TerminalSize) -> dict[str, Any]:
    resize_command(actor=request.auth, command=_find(request, sandbox, command), **dict(payload))
    return {}


@router.get("/sandboxes/{sandbox}/commands/{command}/output", summary="Download a command's output so far")
def output(
    request: ApiRequest, sandbox: str, command: str, stream: Streams = "both"
) -> StreamingHttpResponse:
    return download_output(_find(request, sandbox, command), stream)


def _find(request: ApiRequest, sandbox: str, command: str) -> Command:
    return find_command(find_sandbox_for_use(request.auth, sandbox), command)


def _describe_after_wait(
    request: ApiRequest, command: Command, seconds: float, *, with_output: bool
) -> CommandWithOutput:
    command = refresh_command(command, wait_seconds=seconds)
    if with_output and seconds:
        # The caller may have lost access during the wait.
        find_sandbox_for_use(authenticate_again(request), str(command.sandbox_id))
    return _describe(command, with_output=with_output)


def _describe(command: Command, *, with_output: bool) -> CommandWithOutput:
    output: dict[str, Any] = {}
    if with_output:
        stdout, stderr, is_truncated = capture(LogStream(command, follow=False), MAX_SHOWN_BYTES)
        texts = {"stdout": stdout.decode(errors="replace"), "stderr": stderr.decode(errors="replace")}
        output = texts | {"is_truncated": is_truncated}
    return CommandWithOutput(**dict(CommandSchema.of(command)), **output)
