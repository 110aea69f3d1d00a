"""Arguments and options that several commands share."""

import os
from typing import Annotated, Any

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.errors import Invalid, SandglassError
from sandglass.values import typed_duration


def duration_option(metavar: str, help: str) -> Any:
    """An option that takes a duration, which needs its unit."""

    def check(param: typer.CallbackParam, value: str | None) -> str | None:
        return value and typed_duration(value, param.opts[0])

    return typer.Option(metavar=metavar, help=help, callback=check)


def _sandbox_names(incomplete: str) -> list[str]:
    try:
        return [sandbox.name for sandbox in Sandbox.list() if sandbox.name.startswith(incomplete)]
    except SandglassError:
        return []


Json = Annotated[bool, typer.Option("--json", help="Print the API's answer alone.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
OutputFile = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Instead of standard output.")
]
SandboxId = Annotated[
    str, typer.Argument(metavar="ID", help="The sandbox's id or name.", autocompletion=_sandbox_names)
]
Only = Annotated[list[str] | None, typer.Option(metavar="EMAIL", help="Limit it to these members.")]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", metavar="K=V", help="A variable. K alone takes its value from here."),
]
User = Annotated[str | None, typer.Option(help="The default is root. The image also has `sandbox`.")]
Repo = Annotated[str, typer.Option(metavar="URL", help="The repository.")]
SizeName = Annotated[str | None, typer.Option(help="Like 2vcpu-8gb. `sandboxes list` shows those on offer.")]
FromSnapshot = Annotated[str | None, typer.Option("--from", metavar="SNAPSHOT", help="Start with its disk.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="K=V", help="For cost allocation.")]
Network = Annotated[str | None, typer.Option(metavar="open|none", help="The default is the workspace's.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST", help="Allow only these hosts or ranges. `*.` is a wildcard."),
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


def labels(pairs: list[str] | None) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in pairs or [])


def mounts(pairs: list[str] | None) -> dict[str, str]:
    found = {path: drive for path, _, drive in (pair.rpartition("=") for pair in pairs or [])}
    if "" in found or len(found) < len(pairs or []):
        raise Invalid(
            "--mount takes PATH=DRIVE or PATH=DRIVE:snapshot, like /data=cache, and each path once."
        )
    return found
