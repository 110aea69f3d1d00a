"""Checks the strings that go to a command, and puts its variables together."""

import re
from collections.abc import Mapping

from sandboxes.models import Sandbox
from workspaces.credentials.tokens import TOKEN_PREFIX
from workspaces.refusals import Refusal, quoted
from workspaces.sealing import unseal

# Linux takes no single argument or variable of 128 KiB.
MAX_STRING_BYTES = 128 * 1024 - 1
MAX_TOTAL_BYTES = 512 * 1024
SHORTEST_SECRET = 8

_TOKEN = re.compile(rf"{TOKEN_PREFIX}[0-9a-f]{{48}}")
_NAME = re.compile(r"[^=\0]+")


def variables_for(sandbox: Sandbox, own: Mapping[str, str]) -> dict[str, str]:
    standing = unseal(sandbox.sealed_env) if sandbox.sealed_env else {}
    return {**standing, **own, "SANDGLASS_SANDBOX_ID": str(sandbox.id)}


def without_secrets(line: str, variables: Mapping[str, str]) -> str:
    """For the audit log, from which nothing can be deleted: a variable's value becomes its name."""
    for name, value in sorted(variables.items(), key=lambda variable: -len(variable[1])):
        if len(value) >= SHORTEST_SECRET:
            line = line.replace(value, f"${name}")
    return _TOKEN.sub(f"{TOKEN_PREFIX}…", line).encode(errors="replace").decode()


def check_strings(strings: list[str], variables: Mapping[str, str]) -> None:
    for name in variables:
        if not _NAME.fullmatch(name):
            raise Refusal(
                "invalid",
                f"{quoted(name.partition('=')[0])} cannot be the name of a variable. Write it as NAME=value.",
                field="env",
            )

    strings = [*strings, *(f"{name}={value}" for name, value in variables.items())]
    try:
        sizes = [len(string.encode(errors="surrogateescape")) for string in strings]
    except UnicodeEncodeError:
        raise Refusal(
            "invalid", "The command has half of a surrogate pair, which is not a character."
        ) from None

    if any("\0" in string for string in strings):
        raise Refusal(
            "invalid", "A command or variable cannot contain a NUL byte. Send such data on standard input."
        )
    if max(sizes, default=0) > MAX_STRING_BYTES or sum(sizes) > MAX_TOTAL_BYTES:
        raise Refusal(
            "too_large",
            "An argument or variable must be under 128 KiB, and all of them under 512 KiB. "
            "Send larger data on the command's standard input.",
        )
