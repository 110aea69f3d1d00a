"""The tree of commands."""

import asyncio
from typing import Annotated

import typer

from sandglass.cli import (
    account,
    billing,
    check,
    commands,
    connecting,
    people,
    repositories,
    sandboxes,
    storage,
    tasks,
    tokens,
)
from sandglass.version import __version__

app = typer.Typer(
    help="Metered Linux sandboxes.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(account.app)
app.add_typer(account.workspaces, name="workspaces")
app.add_typer(sandboxes.app, name="sandboxes")
app.add_typer(storage.drives, name="drives")
app.add_typer(storage.snapshots, name="snapshots")
app.add_typer(repositories.app, name="repos")
app.add_typer(tasks.app, name="tasks")
app.add_typer(check.app)
app.add_typer(billing.app, name="billing")
app.add_typer(people.members, name="members")
app.add_typer(people.app)
app.add_typer(tokens.app, name="tokens")
app.add_typer(connecting.keys, name="ssh-keys")
sandboxes.app.add_typer(commands.app)
sandboxes.app.add_typer(connecting.app)
sandboxes.app.add_typer(storage.of_sandboxes)


@app.command()
def mcp() -> None:
    """Serve sandboxes to a model, over the Model Context Protocol on standard input and output."""
    from sandglass.mcp.server import serve

    asyncio.run(serve())


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Metered Linux sandboxes."""
