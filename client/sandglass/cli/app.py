"""Joins the subcommands into one Typer application."""

from typing import Annotated

import typer

from sandglass.cli.subcommands import (
    audit,
    billing,
    check,
    drives,
    login,
    mcp,
    members,
    repos,
    snapshots,
    ssh_keys,
    tasks,
    tokens,
    workspaces,
)
from sandglass.cli.subcommands.sandboxes import access, commands, files, forward, lifecycle, snapshot, ssh
from sandglass.version import __version__

sandboxes = typer.Typer(help="Create and use sandboxes.", no_args_is_help=True)
for subject in (lifecycle, access, commands, ssh, files, forward, snapshot):
    sandboxes.add_typer(subject.app)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(login.app)
app.add_typer(sandboxes, name="sandboxes")
app.add_typer(drives.app, name="drives")
app.add_typer(snapshots.app, name="snapshots")
app.add_typer(repos.app, name="repos")
app.add_typer(tasks.app, name="tasks")
app.add_typer(check.app)
app.add_typer(mcp.app)
app.add_typer(billing.app, name="billing")
app.add_typer(workspaces.app, name="workspaces")
app.add_typer(members.app, name="members")
app.add_typer(audit.app)
app.add_typer(tokens.app, name="tokens")
app.add_typer(ssh_keys.app, name="ssh-keys")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the client's version.")
    ] = False,
) -> None:
    """Create and use metered Linux sandboxes on a Sandglass portal.

    Begin with `sandglass login URL`. Add --help to any command to see its options.
    """
