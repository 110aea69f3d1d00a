"""Logging in and out, and choosing a workspace."""

import asyncio
import getpass
import socket
import sys
from typing import Annotated

import typer

from sandglass.blocking import Client
from sandglass.bridge import run
from sandglass.cli.display import conclude, print_facts, print_json, print_table, progress, remark
from sandglass.cli.options import Json, Yes, confirm
from sandglass.connection import Connection
from sandglass.errors import Invalid, NotFound, SandglassError, Unauthorized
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
    """Log in with a code that you approve in a browser, on any machine, and save the login."""
    url = clean_url(url)
    if with_token:
        token = clean_token(getpass.getpass("Token: ") if sys.stdin.isatty() else sys.stdin.read(65536))
    else:
        token = run(_approved_token(url))

    me = Client(url, token).whoami()
    save_login(Login(url, token, me.workspace))
    conclude(me, f"Logged in to {url} as {me.email}, {me.role} in the workspace {me.workspace}.", json=json)


@app.command()
def logout(json: Json = False) -> None:
    """Forget the saved login, and revoke its token if `login` made that."""
    try:
        if saved := saved_login():
            _any_workspace(Client(saved.url, saved.token)).log_out()
    except Unauthorized:
        pass
    except SandglassError as error:
        remark(f"The token may still be valid, so revoke it on your Account page. {error.message}")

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
            {
                "User": me.email,
                "Workspace": me.workspace,
                "Role": me.role,
                "Scope": me.scope,
                "Portal": client.login.url,
            }
        )


@workspaces.command("list")
def list_workspaces(json: Json = False) -> None:
    """List your workspaces."""
    found = _any_workspace(Client()).workspaces()
    if json:
        print_json({"workspaces": [workspace.raw for workspace in found]})
    else:
        chosen = find_login().workspace or Client().whoami().workspace
        rows = [(each.name, each.role, "yes" if each.name == chosen else "") for each in found]
        print_table(["name", "role", "in use"], rows)


@workspaces.command()
def use(name: str, json: Json = False) -> None:
    """Choose the workspace for later commands."""
    if (saved := saved_login()) is None:
        raise Invalid(
            "There is no saved login to change. Run `sandglass login URL`, or set SANDGLASS_WORKSPACE."
        )

    found = {workspace.name: workspace for workspace in _any_workspace(Client()).workspaces()}
    if (workspace := found.get(name.strip().lower())) is None:
        raise NotFound(f"You are in no workspace named {name!r}. Yours are {', '.join(found)}.")

    save_login(saved._replace(workspace=workspace.name))
    conclude(workspace, f"Using {workspace.name}, as {workspace.role}.", json=json)


@workspaces.command()
def create(name: str, json: Json = False) -> None:
    """Create a workspace that you own. It starts without credit."""
    workspace = _any_workspace(Client()).create_workspace(name)
    conclude(
        workspace,
        f"Created {workspace.name}. `sandglass workspaces use {workspace.name}` chooses it.",
        json=json,
    )


@workspaces.command()
def leave(name: str, yes: Yes = False, json: Json = False) -> None:
    """Leave a workspace."""
    confirm(f"Leave {name}? You need an invitation to come back.", yes=yes)
    conclude(Client(workspace=name).leave_workspace(), f"You have left {name}.", json=json)


async def _approved_token(url: str) -> str:
    connection = Connection(Login(url, ""))
    try:
        begun = await connection.call(
            "POST", "/logins", {"machine": socket.gethostname()[:80] or "a machine"}
        )
        remark(f"Open {begun['url']} in a browser, and enter the code {begun['code']}")
        with progress("Waiting for you to approve it"):
            while not (
                token := (await connection.call("POST", "/logins/token", {"secret": begun["secret"]}))[
                    "token"
                ]
            ):
                await asyncio.sleep(1)
        return str(token)
    finally:
        await connection.close()


def _any_workspace(client: Client) -> Client:
    """Works for someone who has been removed from the chosen one, too."""
    client._core.login = client.login._replace(workspace=None)
    return client
