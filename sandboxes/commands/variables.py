"""Checks the strings that go to a command, and puts its variables together."""

import re
from collections.abc import Mapping

from common.encryption import unseal
from common.errors import Refusal, quoted
from sandboxes.models import Sandbox

# Linux takes no single argument or variable of 128 KiB.
MAX_STRING_BYTES = 128 * 1024 - 1
MAX_TOTAL_BYTES = 512 * 1024

_NAME = re.compile(r"[^=\0]+")


def variables_for(sandbox: Sandbox, own: Mapping[str, str]) -> dict[str, str]:
    standing = unseal(sandbox.sealed_env) if sandbox.sealed_env else {}
    git = (
        {"SANDGLASS_REPO_URL": sandbox.repo_url, "SANDGLASS_BRANCH": sandbox.branch}
        if sandbox.repo_url
        else {}
    )
    return {**standing, **own, **git, "SANDGLASS_SANDBOX_ID": str(sandbox.id)}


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


def parse_variables(text: str) -> dict[str, str]:
    """Lines of NAME=value, as a `.env` file has them. An error names the line, and never repeats it."""
    found = {}
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (pair := re.fullmatch(r"(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(['\"]?)(.*)\2", line.strip())):
            raise Refusal("invalid", f"Line {number} of the variables is not like NAME=value.", field="env")
        found[pair[1]] = pair[3]
    return found
