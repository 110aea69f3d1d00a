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

sandboxes = typer.Typer(name="sandboxes", help="Create and use sandboxes.", no_args_is_help=True)
for subject in (lifecycle, access, commands, ssh, files, forward, snapshot):
    sandboxes.add_typer(subject.app)

# Each word that can follow `sandglass`, in the order that --help lists them.
_SUBCOMMANDS = {
    "login": login.app,
    "logout": login.app,
    "whoami": login.app,
    "sandboxes": sandboxes,
    "drives": drives.app,
    "snapshots": snapshots.app,
    "repos": repos.app,
    "tasks": tasks.app,
    "check": check.app,
    "mcp": mcp.app,
    "billing": billing.app,
    "workspaces": workspaces.app,
    "members": members.app,
    "audit": audit.app,
    "tokens": tokens.app,
    "ssh-keys": ssh_keys.app,
}


def build_app(first_word: str = "") -> typer.Typer:
    """If `first_word` names a subcommand, the others are left out, since Typer is slow to build their parsers."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    needed = [_SUBCOMMANDS[first_word]] if first_word in _SUBCOMMANDS else _SUBCOMMANDS.values()
    for subcommand in dict.fromkeys(needed):
        app.add_typer(subcommand)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the client's version.")
    ] = False,
) -> None:
    """Create and use metered Linux sandboxes on a Sandglass portal.

    Begin with `sandglass login URL`. Add --help to any command to see its options.
    """
