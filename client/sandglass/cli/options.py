"""Arguments and options that several commands share."""

import os
from typing import IO, Annotated, Any

import typer

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.files import read_variables
from sandglass.errors import Invalid, SandglassError
from sandglass.values import checked_duration


def duration_option(help: str, metavar: str = "DURATION") -> Any:
    """Makes an option whose value is a duration. A number without a unit is refused."""

    def check(param: typer.CallbackParam, value: str | None) -> str | None:
        return value and checked_duration(value, param.opts[0])

    return typer.Option(metavar=metavar, help=help, callback=check)


def _sandbox_names(incomplete: str) -> list[str]:
    try:
        return [sandbox.name for sandbox in Sandbox.list() if sandbox.name.startswith(incomplete)]
    except SandglassError:
        return []


Json = Annotated[bool, typer.Option("--json", help="Print the result, or the error, as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
OutputFile = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to this file instead of standard output."),
]
SandboxId = Annotated[
    str, typer.Argument(metavar="ID", help="The sandbox's id or name.", autocompletion=_sandbox_names)
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="EMAIL",
        help="Let only this member use the sandbox, besides owners and admins. Can be repeated.",
    ),
]
Env = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        "-e",
        metavar="NAME=VALUE",
        help="Set an environment variable. NAME alone copies the value from your shell. Can be repeated.",
    ),
]
EnvFile = Annotated[
    typer.FileBinaryRead | None,
    typer.Option(metavar="FILE", help="Set the variables in this .env file. `$NAME` in it is not expanded."),
]
Secrets = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Attach a workspace secret, as the variable NAME. Can be repeated."),
]
User = Annotated[
    str | None,
    typer.Option(
        help="The user to run as. The default is root, or the image's USER. The default image also has `sandbox`."
    ),
]
Repo = Annotated[str, typer.Option(metavar="URL", help="The git repository's URL.")]
SizeName = Annotated[
    str | None,
    typer.Option(help="The sandbox's size, like 2vcpu-8gb. `sandglass sandboxes list` shows the sizes."),
]
FromSnapshot = Annotated[
    str | None, typer.Option("--from", metavar="SNAPSHOT", help="Start with a copy of this snapshot's disk.")
]
ImageName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Use this image, or pull a reference like python:3.13, in place of the default."
    ),
]
Docker = Annotated[bool, typer.Option("--docker", help="Run a Docker daemon in the sandbox.")]
Labels = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Add a label, by which usage can be totalled. Can be repeated."),
]
Network = Annotated[
    str | None,
    typer.Option(
        metavar="open|none", help="Allow all internet access, or none. The default is the workspace's policy."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST",
        help="Allow only this host, like `*.example.org`, address range, or ready list, like `@pip`. Can be repeated.",
    ),
]
Scope = Annotated[
    str,
    typer.Option(
        metavar="read-only|exec|agent|full",
        help="What the token may do: only read, also run commands, manage its own sandboxes, or all that its role can.",
    ),
]
Expires = Annotated[
    str, duration_option("When the token expires, like 30d or 2027-03-31.", "DURATION|DATE|never")
]
SpendCap = Annotated[
    str | None, typer.Option(metavar="AMOUNT", help="The most that the token may spend in total.")
]
Grace = Annotated[
    str | None,
    duration_option("Let the old secret work for this long, up to 7d. By default it ends at once."),
]
Cursor = Annotated[
    str | None, typer.Option(help="Show the next page. The previous page prints the value to pass.")
]


def variables(
    pairs: list[str] | None, file: IO[bytes] | None = None, *, flag: str = "--env"
) -> dict[str, str]:
    found = read_variables(file) if file else {}
    for pair in pairs or []:
        name, has_value, value = pair.partition("=")
        if not has_value and name not in os.environ:
            raise Invalid(
                f"{flag} takes NAME=value, or the name of a variable in your shell. {name!r} is neither."
            )
        found[name] = value if has_value else os.environ[name]
    return found


def labels(pairs: list[str] | None) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in pairs or [])


def mounts(pairs: list[str] | None) -> dict[str, str]:
    found = {path: drive for path, _, drive in (pair.rpartition("=") for pair in pairs or [])}
    if "" in found or len(found) < len(pairs or []):
        raise Invalid(
            "--mount takes PATH=DRIVE or PATH=DRIVE:snapshot, like /data=cache. Each path can be used only once."
        )
    return found
