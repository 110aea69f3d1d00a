"""`sandglass registries`: the credentials with which private images are pulled."""

from typing import Annotated

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import confirm, print_json, print_notice, print_result, print_table
from sandglass.cli.files import read_secret
from sandglass.cli.options import Json, Yes

app = typer.Typer(
    name="registries", help="Store credentials for private container registries.", no_args_is_help=True
)

Host = Annotated[str, typer.Argument(help="The registry's address, like ghcr.io or docker.io.")]


@app.command()
def add(
    host: Host,
    username: Annotated[str, typer.Option("--username", "-u", help="The user name to sign in with.")] = "",
    json: Json = False,
) -> None:
    """Store a registry's credential, or replace it.

    With --username, the command asks for the password or token, or reads it from standard input. An internal
    registry without TLS is given as http://HOST:PORT.
    """
    registry = Client().add_registry(
        host, username=username, password=read_secret("Password") if username else ""
    )
    print_result(registry, f"Added {registry.host}. Its images can now be pulled.", json=json)


@app.command("list")
def list_registries(json: Json = False) -> None:
    """List the registries that have been added."""
    found = Client().registries()
    if json:
        print_json({"registries": [each.raw for each in found]})
    elif found:
        print_table(
            ["registry", "user", "by"], [(each.host, each.username or "-", each.creator) for each in found]
        )
    else:
        print_notice(
            "No registries. Public images need none. `sandglass registries add HOST -u NAME` adds one."
        )


@app.command()
def remove(host: Host, yes: Yes = False, json: Json = False) -> None:
    """Delete a registry's credential. Images that were pulled from it stay."""
    confirm(f"Delete the credential for {host}?", yes=yes)
    registry = Client().remove_registry(host)
    print_result(registry, f"Removed {registry.host}.", json=json)
