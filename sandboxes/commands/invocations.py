"""What a user asks to run, and the spec that tells a host so."""

import hmac
import re
import signal
import uuid
from dataclasses import dataclass, field

from common.errors import ApiError, quoted
from common.quantities import is_never, parse_seconds
from hypervisor.protocol.messages import CommandSpec
from sandboxes.commands.masking import shown_line
from sandboxes.commands.variables import check_strings, variables_for
from sandboxes.models import Sandbox

MAX_TIMEOUT_SECONDS = 30 * 86400
MAX_ROWS_OR_COLUMNS = 1000
MAX_INPUT_BYTES = 128 * 1024
# The agent puts another shell in place of bash, if the image has none.
LOGIN_SHELL = ["/bin/bash", "--login"]

_TERMINAL_VARIABLES = {"TERM": "xterm-256color", "COLORTERM": "truecolor"}


@dataclass(frozen=True)
class Invocation:
    """What to run, and how. `command` is a shell line or an exact argv."""

    command: str | list[str]
    # Left empty, these are the image's.
    cwd: str = ""
    user: str = ""
    env: dict[str, str] = field(default_factory=dict)
    timeout: str | float | None = None
    # Whether the command's input stays open. With `input`, the command gets that text and no more.
    stdin: bool = False
    input: str | None = None
    foreground: bool = False
    # The rows and columns of a terminal to run on.
    terminal: tuple[int, int] | None = None
    # One of Sandglass's own scripts gets the runtime's bash and git, whatever the image has, and no shell profile.
    uses_tools: bool = False
    # The text to list in place of one of Sandglass's own scripts.
    shown_as: str = ""
    masks_output: bool = False
    # If False, the command keeps its sandbox from being idle only by being busy.
    keeps_awake: bool = True
    # If True, the output goes only to the SSH client, and is not kept.
    over_ssh: bool = False

    def line(self, variables: dict[str, str]) -> str:
        return shown_line(self.shown_as or self.command, variables)

    def digest(self, key: str) -> str:
        request = (self.command, self.cwd, self.user, sorted(self.env.items()), self.timeout, self.input)
        return hmac.new(key.encode(), ascii(request).encode(), "sha256").hexdigest()

    def spec(self, sandbox: Sandbox, command_id: uuid.UUID) -> CommandSpec:
        line = self.command
        if not (line.strip() if isinstance(line, str) else line and line[0]):
            message = "The command is empty. Give a shell line, or a program and its arguments."
            raise ApiError("invalid", message, field="command")

        argv = ["/bin/bash", "-c", "--", line] if isinstance(line, str) else line
        variables = variables_for(sandbox, (_TERMINAL_VARIABLES if self.terminal else {}) | self.env)
        check_strings([*argv, self.cwd, self.user], variables)
        _check_input(self.input or "")

        timeout = None if is_never(self.timeout) else self.timeout
        if timeout is not None:
            timeout = parse_seconds(timeout, field="timeout", least=0.001, most=MAX_TIMEOUT_SECONDS)
        return CommandSpec(
            id=command_id,
            argv=argv,
            cwd=self.cwd,
            user=self.user,
            env=variables,
            timeout_seconds=timeout,
            stdin=self.stdin or self.input is not None,
            input=self.input,
            foreground=self.foreground,
            terminal=self.terminal and terminal_size(*self.terminal),
            private=self.over_ssh,
            is_for_shell=isinstance(line, str) or line is LOGIN_SHELL,
            uses_tools=self.uses_tools,
            uses_profile=not self.uses_tools,
            masks_output=self.masks_output,
            keeps_awake=self.keeps_awake,
        )


def terminal_size(rows: int, columns: int) -> tuple[int, int]:
    return min(max(rows, 1), MAX_ROWS_OR_COLUMNS), min(max(columns, 1), MAX_ROWS_OR_COLUMNS)


def signal_number(name: str | int) -> int:
    text = str(name).strip().upper()
    if re.fullmatch(r"[0-9]{1,2}", text) and 1 <= int(text) <= 64:
        return int(text)
    if known := signal.Signals.__members__.get(f"SIG{text.removeprefix('SIG')}"):
        return known.value
    raise ApiError(
        "invalid", f"{quoted(name)} is not a signal. Use a name like TERM, INT or KILL, or 1 to 64."
    )


def _check_input(text: str) -> None:
    try:
        size = len(text.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise ApiError(
            "invalid", "The input has half of a surrogate pair, which is not a character."
        ) from None
    if size > MAX_INPUT_BYTES:
        raise ApiError(
            "too_large",
            f"`input` can be at most {MAX_INPUT_BYTES // 1024} KiB.",
            api_advice="For more, start the command with `stdin`, and send the input to its `input` route.",
        )
