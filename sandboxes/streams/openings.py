"""The messages that open a stream on a socket, and the action behind each. docs/sockets.md describes them."""

from typing import Annotated, Any, ClassVar, Literal
from uuid import UUID

from pydantic import Field, TypeAdapter, ValidationError

from common.errors import ApiError, describe_errors
from hypervisor.agent.frames import LARGE_WINDOW, WINDOW
from sandboxes.access import find_sandbox_for_use
from sandboxes.commands.actions import open_command
from sandboxes.commands.api import CommandOptions, TerminalSize
from sandboxes.commands.invocations import LOGIN_SHELL, Invocation
from sandboxes.commands.models import Command
from sandboxes.commands.streams import LogStream
from sandboxes.files.downloads import open_download
from sandboxes.files.uploads import DEFAULT_MODE, Installing, open_upload
from sandboxes.files.watches import open_watch
from sandboxes.hosts.streams import Needs, SandboxStream
from sandboxes.models import Sandbox
from sandboxes.ports.actions import open_port
from sandboxes.streams.access import find_command_or_terminal
from sandboxes.terminals.actions import attach_terminal, open_terminal
from sandboxes.terminals.shares import find_share, join_terminal
from workspaces.auth.actors import Actor
from workspaces.web.api import Body

Count = Annotated[int, Field(ge=0, lt=2**62)]
# A negative number counts back from the end.
Position = Annotated[int, Field(gt=-(2**62), lt=2**62)]
Window = Annotated[int, Field(ge=WINDOW, le=LARGE_WINDOW)]
Mode = Annotated[int, Field(ge=0, le=0o777)]


class Opening(Body):
    needs: ClassVar[Needs] = "database"

    sandbox: str

    def find_sandbox(self, actor: Actor) -> Sandbox:
        return find_sandbox_for_use(actor, self.sandbox)

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        raise NotImplementedError

    def check_again(self, actor: Actor, stream: SandboxStream) -> None:
        """Raises an error if the actor may no longer have the stream."""
        find_sandbox_for_use(actor, str(stream.sandbox.id))


class Resumable(Opening):
    """Sending the message again with the same key resumes the stream that it opened."""

    idempotency_key: str = Field("", max_length=255)
    offset: Count = 0

    def _with(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("idempotency_key", "offset", *names)}


class Start(Resumable, CommandOptions):
    type: Literal["start"]
    window: Window = WINDOW

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        return open_command(
            actor=actor, sandbox=sandbox, invocation=self.invocation(foreground=True), **self._with("window")
        )


class Terminal(Resumable, TerminalSize):
    needs = "host"

    type: Literal["terminal"]
    user: str = ""

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        invocation = Invocation(
            LOGIN_SHELL, user=self.user, terminal=(self.rows, self.columns), foreground=True
        )
        return open_terminal(actor=actor, sandbox=sandbox, invocation=invocation, **self._with())


class Connect(Resumable):
    needs = "nothing"

    type: Literal["connect"]
    port: int = Field(ge=1, le=65535)
    half_close: bool = False
    resume: bool = False

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        return open_port(actor=actor, sandbox=sandbox, **self._with("port", "half_close", "resume"))


class Attach(Opening):
    needs = "host"

    type: Literal["attach"]
    command: str
    offset: Position = 0
    follow: bool = True
    window: Window = WINDOW

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        found = find_command_or_terminal(actor, sandbox, self.command)
        if isinstance(found, Command):
            return LogStream(found, offset=self.offset, follow=self.follow, window=self.window)
        return attach_terminal(actor=actor, sandbox=sandbox, terminal=found, offset=self.offset)


class Join(Resumable):
    """The share says which sandbox is meant, and the actor may have nothing else of that sandbox."""

    type: Literal["join"]
    sandbox: str = ""
    share: str

    def find_sandbox(self, actor: Actor) -> Sandbox:
        return find_share(actor, self.share).sandbox

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        if self.offset:
            raise ApiError("not_found", "The connection to the shared terminal was lost. Join it again.")
        return join_terminal(actor=actor, share=find_share(actor, self.share))

    def check_again(self, actor: Actor, stream: SandboxStream) -> None:
        if find_share(actor, self.share).may_type != stream.spec.arguments["may_type"]:
            raise ApiError("conflict", "Whether you may type in this terminal has changed. Join it again.")


class Download(Resumable):
    needs = "nothing"

    type: Literal["download"]
    path: str
    user: str = ""
    start: Position = 0
    length: Count | None = None
    version: str = Field("", max_length=100)

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        return open_download(
            actor=actor, sandbox=sandbox, **self._with("path", "user", "start", "length", "version")
        )


class Upload(Resumable):
    needs = "nothing"

    type: Literal["upload"]
    path: str
    user: str = ""
    unpack: bool = False
    mode: Mode = 0
    default_mode: Mode = DEFAULT_MODE
    replaces: str = Field("", max_length=64)
    upload: UUID | None = None
    start: Count = 0

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        installing = None if self.unpack else Installing(self.mode, self.default_mode, self.replaces)
        options = {
            name: getattr(self, name) for name in ("path", "user", "upload", "start", "idempotency_key")
        }
        return open_upload(actor=actor, sandbox=sandbox, installing=installing, **options)


class Watch(Resumable):
    type: Literal["watch"]
    path: str = "."
    recursive: bool = False
    user: str = ""
    resume: bool = False

    def open(self, actor: Actor, sandbox: Sandbox) -> SandboxStream:
        return open_watch(actor=actor, sandbox=sandbox, **self._with("path", "recursive", "user", "resume"))


AnyOpening = Start | Terminal | Connect | Attach | Join | Download | Upload | Watch

_OPENINGS = TypeAdapter[Opening](Annotated[AnyOpening, Field(discriminator="type")])


def parse_opening(message: dict[str, Any]) -> Opening:
    try:
        return _OPENINGS.validate_python(message)
    except ValidationError as error:
        raise ApiError(
            "invalid", describe_errors({**e, "loc": e["loc"][1:]} for e in error.errors())
        ) from None
