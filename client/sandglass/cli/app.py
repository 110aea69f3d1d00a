"""Joins the subcommands into one Typer application."""

import importlib
from typing import Annotated

import typer

from sandglass.version import __version__

# Each word that can follow `sandglass`, in the order that --help lists them, and its module in `subcommands`.
_SUBCOMMANDS = {
    **dict.fromkeys(("login", "logout", "whoami"), "login"),
    **{word: word for word in ("sandboxes", "presets", "terminals", "drives", "snapshots")},
    **{word: word for word in ("images", "registries", "secrets", "repos", "tasks")},
    **{
        word: word
        for word in ("check", "mcp", "overview", "billing", "workspaces", "members", "limits", "audit")
    },
    **{word: word.replace("-", "_") for word in ("service-accounts", "tokens", "ssh-keys", "git-profile")},
}
_SANDBOX_SUBJECTS = (
    "lifecycle",
    "update",
    "access",
    "network",
    "previews",
    "commands",
    "ssh",
    "files",
    "git",
    "forward",
    "snapshot",
)


def build_app(first_word: str = "") -> typer.Typer:
    """If `first_word` names a subcommand, the others are left out, since they are slow to import and to build."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    needed = [_SUBCOMMANDS[first_word]] if first_word in _SUBCOMMANDS else _SUBCOMMANDS.values()
    for module in dict.fromkeys(needed):
        app.add_typer(_sandboxes() if module == "sandboxes" else _app_of(module))
    return app


def _sandboxes() -> typer.Typer:
    sandboxes = typer.Typer(name="sandboxes", help="Create and use sandboxes.", no_args_is_help=True)
    for subject in _SANDBOX_SUBJECTS:
        sandboxes.add_typer(_app_of(f"sandboxes.{subject}"))
    return sandboxes


def _app_of(module: str) -> typer.Typer:
    app: typer.Typer = importlib.import_module(f"sandglass.cli.subcommands.{module}").app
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
