"""Validates a command's arguments and variables, and builds its environment."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import Original, parse_stream

from common.errors import ApiError, quoted
from sandboxes.models import Sandbox
from sandboxes.secrets.attachments import variables_of

# Linux rejects a single argument or variable of 128 KiB or more.
MAX_STRING_BYTES = 128 * 1024 - 1
MAX_TOTAL_BYTES = 512 * 1024
# python-dotenv needs about 170 bytes of memory for each character of a quoted value.
MAX_DOTENV_CHARACTERS = 128 * 1024

_NAME = re.compile(r"[^=\0]+")
_DOTENV_NAME = re.compile(r"[A-Za-z_]\w*")


def variables_for(sandbox: Sandbox, own: Mapping[str, str]) -> dict[str, str]:
    git = (
        {"SANDGLASS_REPO_URL": sandbox.checkout.repo_url, "SANDGLASS_BRANCH": sandbox.checkout.branch}
        if sandbox.has_checkout
        else {}
    )
    return {
        **sandbox.variables,
        **variables_of(sandbox),
        **own,
        **git,
        "SANDGLASS_SANDBOX_ID": str(sandbox.id),
    }


def check_strings(strings: list[str], variables: Mapping[str, str]) -> None:
    for name in variables:
        if not _NAME.fullmatch(name):
            raise ApiError(
                "invalid",
                f"{quoted(name.partition('=')[0])} cannot be the name of a variable. Write it as NAME=value.",
                field="env",
            )

    strings = [*strings, *(f"{name}={value}" for name, value in variables.items())]
    try:
        sizes = [len(string.encode(errors="surrogateescape")) for string in strings]
    except UnicodeEncodeError:
        raise ApiError(
            "invalid", "The command has half of a surrogate pair, which is not a character."
        ) from None

    if any("\0" in string for string in strings):
        raise ApiError(
            "invalid", "A command or variable cannot contain a NUL byte. Send such data on standard input."
        )
    if max(sizes, default=0) > MAX_STRING_BYTES or sum(sizes) > MAX_TOTAL_BYTES:
        raise ApiError(
            "too_large",
            "An argument or variable must be under 128 KiB, and all of them under 512 KiB. "
            "Send larger data on the command's standard input.",
        )


def parse_variables(text: str) -> dict[str, str]:
    """Reads the text of a `.env` file, without expanding `$NAME`. An error gives the line's number, never its text."""
    if len(text) > MAX_DOTENV_CHARACTERS:
        message = (
            f"The variables can have at most {MAX_DOTENV_CHARACTERS:,} characters here. Use the CLI for more."
        )
        raise ApiError("too_large", message, field="env")

    variables = {}
    # Unlike `dotenv_values`, the parser reports a line that it cannot read instead of skipping it.
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.key is None and not binding.error:
            continue
        if binding.key is None or binding.value is None or not _DOTENV_NAME.fullmatch(binding.key):
            message = f"Line {_line_number(binding.original)} of the variables is not like NAME=value."
            raise ApiError("invalid", message, field="env")
        variables[binding.key] = binding.value
    return variables


def _line_number(original: Original) -> int:
    """python-dotenv counts the blank lines before a variable as a part of that variable."""
    blank = original.string.removesuffix(original.string.lstrip())
    return original.line + blank.count("\n")
