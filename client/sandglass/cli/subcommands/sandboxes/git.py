"""`sandglass sandboxes commit` and `push`."""

from typing import Annotated

import typer

from sandglass.blocking.command import Command
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import print_json
from sandglass.cli.foreground import exit_code_of, write_all
from sandglass.cli.options import Json, SandboxId

app = typer.Typer()

Folder = Annotated[
    str | None, typer.Option(metavar="PATH", help="The repository's folder. The default is /workspace.")
]


@app.command()
def commit(
    id: SandboxId,
    message: Annotated[str, typer.Option("--message", "-m", help="The commit's message.")],
    repository: Folder = None,
    json: Json = False,
) -> None:
    """Commit every change in a sandbox, under your git identity."""
    _report(Sandbox.named(id).commit(message, repository=repository), json=json)


@app.command()
def push(id: SandboxId, repository: Folder = None, json: Json = False) -> None:
    """Push a sandbox's current branch."""
    _report(Sandbox.named(id).push(repository=repository), json=json)


def _report(git: Command, *, json: bool) -> None:
    if json:
        print_json(git.raw | {"stdout": git.stdout, "stderr": git.stderr})
    else:
        write_all(1, git.stdout_bytes)
        write_all(2, git.stderr_bytes)
    raise typer.Exit(exit_code_of(git))
