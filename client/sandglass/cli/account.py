"""Logging in and out, and choosing a workspace."""

import getpass
import sys
from typing import Annotated

import typer

from sandglass.blocking import Client
from sandglass.cli.display import print_facts, print_json, print_table, remark
from sandglass.cli.options import Json
from sandglass.errors import Invalid, NotFound
from sandglass.login import Login, clean_token, clean_url, find_login, forget_login, save_login, saved_login

app = typer.Typer()
workspaces = typer.Typer(help="List and choose workspaces.", no_args_is_help=True)


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The portal's address.")],
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Read a token from standard input.")
    ] = False,
    json: Json = False,
) -> None:
    """Log in, and save the login for later commands."""
    url = clean_url(url)
    if not with_token:
        remark(f"Make a token at {url}/account/ and paste it here.")
    token = clean_token(getpass.getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read(65536))

    me = Client(url, token).whoami()
    save_login(Login(url, token, me.workspace))
    if json:
        print_json(me.raw)
    else:
        print(f"Logged in to {url} as {me.email}, {me.role} in the workspace {me.workspace}.")


@app.command()
def logout(json: Json = False) -> None:
    """Forget the saved login."""
    was_saved = forget_login()
    if json:
        print_json({"logged_out": was_saved})
    else:
        print("Logged out." if was_saved else "There was no saved login.")


@app.command()
def whoami(json: Json = False) -> None:
    """Show who you are, and where."""
    client = Client()
    me = client.whoami()
    if json:
        print_json(me.raw)
    else:
        print_facts(
            {"User": me.email, "Workspace": me.workspace, "Role": me.role, "Portal": client.login.url}
        )


@workspaces.command("list")
def list_workspaces(json: Json = False) -> None:
    """List your workspaces."""
    chosen, found = find_login().workspace, _any_workspace().workspaces()
    if json:
        print_json({"workspaces": [workspace.raw for workspace in found]})
    else:
        rows = [
            (each.name, each.role, "yes" if each.name == (chosen or found[0].name) else "") for each in found
        ]
        print_table(["name", "role", "in use"], rows)


@workspaces.command()
def use(name: str, json: Json = False) -> None:
    """Choose the workspace for later commands."""
    if (saved := saved_login()) is None:
        raise Invalid(
            "There is no saved login to change. Run `sandglass login URL`, or set SANDGLASS_WORKSPACE."
        )

    found = {workspace.name: workspace for workspace in _any_workspace().workspaces()}
    if (workspace := found.get(name.strip().lower())) is None:
        raise NotFound(f"You are in no workspace named {name!r}. Yours are {', '.join(found)}.")

    save_login(saved._replace(workspace=workspace.name))
    if json:
        print_json(workspace.raw)
    else:
        print(f"Using {workspace.name}, as {workspace.role}.")


def _any_workspace() -> Client:
    """Works for someone who has been removed from the chosen one, too."""
    client = Client()
    client._core.login = client.login._replace(workspace=None)
    return client
