"""Arguments and options that several commands share."""

import os
import sys
from typing import Annotated

import typer

from sandglass.errors import Invalid

Json = Annotated[bool, typer.Option("--json", help="Print the API's answer alone.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
SandboxId = Annotated[str, typer.Argument(metavar="ID", help="The sandbox's id or name.")]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", metavar="K=V", help="A variable. K alone takes its value from here."),
]


def variables(pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or []:
        name, has_value, value = pair.partition("=")
        if not has_value and name not in os.environ:
            raise Invalid(
                f"--env takes NAME=value, or the name of a variable that is set here. {name!r} is neither."
            )
        found[name] = value if has_value else os.environ[name]
    return found


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise Invalid(f"{question} There is no terminal to ask on, so pass --yes.")
    if not typer.confirm(question, err=True):
        raise typer.Exit(1)
