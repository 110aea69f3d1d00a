"""`sandglass git-profile`: the user's git identity and dotfiles."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import (
    print_fields,
    print_json,
)
from sandglass.cli.options import Json

app = typer.Typer()


@app.command("git-profile")
def git_profile(
    name: Annotated[str | None, typer.Option(help="Your name in commits.")] = None,
    email: Annotated[str | None, typer.Option(help="Your address in commits.")] = None,
    dotfiles: Annotated[
        str | None, typer.Option(metavar="URL", help="A repository of dotfiles to install in your sandboxes.")
    ] = None,
    json: Json = False,
) -> None:
    """Show or change your git identity and dotfiles. An empty value restores the default."""
    client, is_change = Client()._without_workspace(), (name, email, dotfiles) != (None, None, None)
    profile = (
        client.set_git_profile(name=name, email=email, dotfiles=dotfiles)
        if is_change
        else client.git_profile()
    )
    if json:
        print_json(profile.raw)
    else:
        print_fields({"Name": profile.name, "Email": profile.email, "Dotfiles": profile.dotfiles})
