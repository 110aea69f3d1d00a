"""`sandglass login`, `logout` and `whoami`."""

import asyncio
import getpass
import socket
import sys
from typing import Annotated

import typer

from sandglass.blocking.bridge import run
from sandglass.blocking.client import Client
from sandglass.cli.dependents import confirm_dependents, dependents_of
from sandglass.cli.display import print_fields, print_json, print_notice, print_result, progress
from sandglass.cli.files import read_text
from sandglass.cli.options import Json, Yes
from sandglass.errors import Forbidden, SandglassError, Unauthorized
from sandglass.login import Login, clean_token, clean_url, forget_login, save_login, saved_login
from sandglass.transport.connection import Connection

app = typer.Typer()


@app.command()
def login(
    url: Annotated[str, typer.Argument(help="The portal's URL, like https://sandglass.example.com.")],
    with_token: Annotated[
        bool,
        typer.Option("--with-token", help="Read an existing token from standard input, and use no browser."),
    ] = False,
    json: Json = False,
) -> None:
    """Log in to a portal, and save the login on this machine.

    The command shows a code, which you approve in a browser on any machine.
    """
    url = clean_url(url)
    if with_token:
        token = clean_token(getpass.getpass("Token: ") if sys.stdin.isatty() else read_text(sys.stdin.buffer))
    else:
        token = run(_approved_token(url))

    me = Client(url, token).whoami()
    save_login(Login(url, token, me.workspace))
    print_result(
        me, f"Logged in to {url} as {me.email}, {me.role} in the workspace {me.workspace}.", json=json
    )


@app.command()
def logout(yes: Yes = False, json: Json = False) -> None:
    """Log out, and delete the saved login.

    If `login` created the saved token, that token is revoked. So are the tokens, SSH keys and invitations
    that were created with it.
    """
    try:
        if saved := saved_login():
            _revoke_login(saved, yes=yes)
    except Unauthorized:
        pass
    except SandglassError as error:
        print_notice(f"The token may still be valid, so revoke it on your Account page. {error.message}")

    was_saved = forget_login()
    if json:
        print_json({"logged_out": was_saved})
    else:
        print("Logged out." if was_saved else "There was no saved login.")


@app.command()
def whoami(json: Json = False) -> None:
    """Show your user, workspace, role and portal."""
    client = Client()
    me = client.whoami()
    if json:
        print_json(me.raw)
    else:
        print_fields(
            {
                "User": me.email,
                "Workspace": me.workspace,
                "Role": me.role,
                "Scope": me.scope,
                "Portal": client.login.url,
            }
        )


def _revoke_login(saved: Login, *, yes: bool) -> None:
    client = Client(saved.url, saved.token)
    try:
        own = [each for each in client.tokens() if each.raw["is_login"] and saved.token.startswith(each.hint)]
    except Forbidden:
        # A token from `login` can always list tokens. So this token came from elsewhere, and is not revoked.
        return

    if own:
        confirm_dependents(own[0], "Log out?", yes=yes)
        client.log_out()
        if dependents := dependents_of(own[0]):
            print_notice(f"Revoked with this login: {dependents}.")


async def _approved_token(url: str) -> str:
    connection = Connection(Login(url, ""))
    try:
        pending = await connection.call(
            "POST", "/logins", {"machine": socket.gethostname()[:80] or "a machine"}
        )
        print_notice(f"Open {pending['url']} in a browser, and enter the code {pending['code']}")
        with progress("Waiting for you to approve the login"):
            while True:
                answer = await connection.call("POST", "/logins/token", {"secret": pending["secret"]})
                if answer["token"]:
                    return str(answer["token"])
                await asyncio.sleep(1)
    finally:
        await connection.close()
