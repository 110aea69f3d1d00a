"""The tree of commands."""

import asyncio
from typing import Annotated

import typer

from sandglass.cli import (
    audit,
    billing,
    check,
    commands,
    copy,
    forward,
    login,
    members,
    repositories,
    sandboxes,
    ssh,
    ssh_keys,
    storage,
    tasks,
    tokens,
    workspaces,
)
from sandglass.version import __version__

app = typer.Typer(
    help="Metered Linux sandboxes.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(login.app)
app.add_typer(sandboxes.app, name="sandboxes")
app.add_typer(storage.drives, name="drives")
app.add_typer(storage.snapshots, name="snapshots")
app.add_typer(repositories.app, name="repos")
app.add_typer(tasks.app, name="tasks")
app.add_typer(check.app)
app.add_typer(agents := typer.Typer())
app.add_typer(billing.app, name="billing")
app.add_typer(workspaces.app, name="workspaces")
app.add_typer(members.app, name="members")
app.add_typer(audit.app)
app.add_typer(tokens.app, name="tokens")
app.add_typer(ssh_keys.app, name="ssh-keys")
for more in (commands.app, ssh.app, copy.app, forward.app, storage.of_sandboxes):
    sandboxes.app.add_typer(more)


@agents.command()
def mcp() -> None:
    """Serve sandboxes to a model. It speaks the Model Context Protocol on standard input and output."""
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
